//! Reads the lines of counters that `btl_rsamsh_stats` makes the ranks print.

use config::Counter;

/// Whether `line` is such a line. A launcher may have put a label before it.
pub fn is_line(line: &str) -> bool {
    line.contains("rsamsh: rank ") && (line.contains(" sends=") || line.contains(" emulated_puts="))
}

/// The value of `counter` on each rank that has printed it in `output`.
pub fn counts(output: &str, counter: Counter) -> impl Iterator<Item = u64> {
    let words = output.lines().filter(|line| is_line(line)).flat_map(str::split_whitespace);
    words.filter_map(move |word| word.strip_prefix(counter.name())?.strip_prefix('=')?.parse().ok())
}
