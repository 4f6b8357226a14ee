//! Finds settings that are meant for rsamsh but name none of its parameters, which Open MPI ignores without a word.

use std::path::PathBuf;
use std::{env, fmt, fs};

use crate::parameters::{PARAMETERS, PREFIX, Parameter};

/// A name that is no parameter.
#[derive(Debug, PartialEq, Eq)]
pub struct Misspelling {
    /// The name as it was written.
    pub name: String,
    /// The parameter file that has it, or `None` for the environment and `--mca`.
    pub file: Option<PathBuf>,
    /// The parameter whose name differs least, without its prefix.
    pub nearest: &'static str,
}

impl Misspelling {
    /// Returns `None` if `name` is one of rsamsh's parameters, or has nothing to do with rsamsh.
    pub fn of(name: &str) -> Option<Self> {
        let lowered = name.to_lowercase().replace('-', "_");
        let (_, meant) = lowered.split_once("rsamsh_")?;
        if name.strip_prefix(PREFIX).and_then(Parameter::named).is_some() {
            return None;
        }
        let likeness = |known: &&str| strsim::normalized_damerau_levenshtein(meant, known);
        let known = PARAMETERS.iter().map(|parameter| parameter.name);
        let nearest = known.max_by(|one, other| likeness(one).total_cmp(&likeness(other)))?;
        Some(Self { name: name.to_owned(), file: None, nearest })
    }

    /// All that this process's environment and the parameter `files` hold, each once. `files` has commas between them.
    pub fn find_all(files: &str) -> Vec<Self> {
        let in_file = |file: &str| {
            let text = String::from_utf8_lossy(&fs::read(file).unwrap_or_default()).into_owned();
            let all = text.lines().filter_map(|line| Self::of(name_in(line)?));
            Vec::from_iter(all.map(|it| Self { file: Some(file.into()), ..it }))
        };
        let in_environment = env::vars_os()
            .filter_map(|(variable, _)| Self::of(variable.to_str()?.strip_prefix("OMPI_MCA_")?));
        // The files come first, since the launcher copies their settings to the environment from Open MPI 5.0 on.
        let mut all = Vec::<Self>::new();
        for found in files.split(',').flat_map(in_file).chain(in_environment) {
            if all.iter().all(|known| known.name != found.name) {
                all.push(found);
            }
        }
        all
    }
}

/// The name that a line of a parameter file sets, as `NAME = VALUE` or as `--mca NAME VALUE`.
fn name_in(line: &str) -> Option<&str> {
    let mut words = line.split(|c: char| c.is_whitespace() || c == '=');
    let name = words.find(|word| !["", "-mca", "--mca"].contains(word))?;
    name.starts_with(|c: char| c.is_ascii_alphabetic()).then_some(name)
}

impl fmt::Display for Misspelling {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        write!(f, "{}", self.name.escape_debug())?;
        self.file.iter().try_for_each(|file| write!(f, " in {file:?}"))?;
        write!(f, " is no parameter, and has no effect; the nearest is {PREFIX}{}", self.nearest)
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn the_nearest_name_is_the_one_that_was_meant() {
        for (name, nearest) in [
            ("btl_rsamsh_stat", "stats"),
            ("btl_rsamsh_eagerlimit", "eager_limit"),
            ("BTL_RSAMSH_PROFILE", "profile"),
            ("pml_rsamsh_sleep-after", "sleep_after"),
            ("btl_rsamsh_singel_copy", "single_copy"),
        ] {
            assert_eq!(Misspelling::of(name).unwrap().nearest, nearest, "{name}");
        }
        assert_eq!(["btl_rsamsh_stats", "btl_tcp_stat"].map(Misspelling::of), [None, None]);
    }

    #[test]
    fn a_comment_sets_nothing() {
        let lines = ["  a_b=1\r", "--mca c_d 2", "# e_f = 3", "#g_h = 4", "\r"];
        assert_eq!(lines.map(name_in), [Some("a_b"), Some("c_d"), None, None, None]);
    }
}
