//! Shows amounts to three digits, with a unit that suits them.

use std::fmt;

/// Shows `value` in the largest of `units` that it reaches, each of which is `step` times the one before.
fn scaled(f: &mut fmt::Formatter<'_>, mut value: f64, step: f64, units: &[&str]) -> fmt::Result {
    let mut at = 0;
    while value >= 999.5 && at + 1 < units.len() {
        (value, at) = (value / step, at + 1);
    }
    let decimals = match value {
        _ if at == 0 || value.fract() == 0.0 => 0,
        ..9.995 => 2,
        ..99.95 => 1,
        _ => 0,
    };
    f.pad(&format!("{value:.decimals$} {}", units[at]))
}

/// A number of bytes.
pub struct Bytes(pub u64);

impl fmt::Display for Bytes {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        scaled(f, self.0 as f64, 1024.0, &["B", "KiB", "MiB", "GiB", "TiB", "PiB", "EiB"])
    }
}

/// A time.
pub struct Seconds(pub f64);

impl fmt::Display for Seconds {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        scaled(f, self.0 * 1e9, 1000.0, &["ns", "us", "ms", "s"])
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn amounts_have_three_digits() {
        let bytes = [0, 999, 1536, 1 << 20, u64::MAX].map(|it| Bytes(it).to_string());
        assert_eq!(bytes, ["0 B", "999 B", "1.50 KiB", "1 MiB", "16 EiB"]);
        let times = [1.234e-5, 0.9999, 4321.5].map(|it| Seconds(it).to_string());
        assert_eq!(times, ["12.3 us", "1.00 s", "4322 s"]);
    }
}
