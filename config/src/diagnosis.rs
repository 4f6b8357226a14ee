//! What went wrong, as a value. People read it as a sentence with a cure, and the doctor as a record.

use std::fmt::Display;

/// A cause of trouble for which rsamsh can name a cure, or on which `rsamsh doctor` acts.
#[derive(Clone, Copy, Debug, PartialEq, Eq, strum::Display, strum::EnumString)]
pub enum Cause {
    /// Any other cause. No cure is added to its sentence.
    Other,
    /// The plugin does not fit the running Open MPI.
    OtherBuild,
    /// Another BTL ranks as high as rsamsh.
    RivalBtl,
    /// Messages go through Open MPI's PML, and not through rsamsh's own.
    NoPml,
    /// Windows go to other components than rsamsh's own osc.
    NoOsc,
    /// Collectives go to other components than rsamsh's own coll.
    NoColl,
    /// The process has reached its limit of open files, `ulimit -n`.
    OpenFiles,
    /// The process has reached its limit of address space, `ulimit -v`.
    AddressSpace,
    /// A segment would exceed the limit on a file's size, `ulimit -f`.
    FileSize,
    /// The user has reached the limit of processes and threads, `ulimit -u`.
    Threads,
    /// The process has reached its limit of locked memory, `ulimit -l`.
    LockedMemory,
    /// A segment's pages cannot be reserved.
    Memory,
    /// `/proc` is not mounted.
    NoProc,
    /// A peer did not answer in time.
    Timeout,
    /// libscif or its device is missing.
    NoScif,
    /// Only one of a pair has SCIF, and insists on it.
    Transport,
    /// A SCIF node has gone.
    ScifNode,
    /// The peer has no process id in this PID namespace, which single copy needs.
    NoProcessId,
    /// The kernel forbids single copy.
    CopyForbidden,
    /// The kernel fails single copy in another way.
    CopyFailed,
}

/// If this environment variable is set, a rank also prints each diagnosis as a record, which `rsamsh doctor` parses.
pub const RECORDS: &str = "RSAMSH_DIAGNOSIS_RECORDS";
/// The start of a record's line, by which the doctor finds it among a job's output.
pub const RECORD: &str = "rsamsh-diagnosis ";

/// A cause of trouble, with a sentence on what it led to.
#[derive(Clone, Debug, PartialEq, Eq)]
pub struct Diagnosis {
    /// The cause, which selects the cure and which the doctor matches on.
    pub cause: Cause,
    /// What happened, in one line for the user.
    pub what: String,
}

impl Cause {
    /// Makes a diagnosis of this cause and a sentence on what it led to.
    pub fn of(self, what: impl Display) -> Diagnosis {
        Diagnosis { cause: self, what: what.to_string() }
    }

    /// Whether the cause only rules out single copy, so that the pair still works through shared memory.
    pub fn is_of_single_copy(self) -> bool {
        matches!(self, Self::NoProcessId | Self::CopyForbidden | Self::CopyFailed)
    }

    fn cure(self, prefix: &str) -> Option<String> {
        let smaller = format!("or lower {prefix}bulk_size");
        Some(match self {
            Self::OtherBuild => {
                "build it for this one with scripts/install --openmpi <its prefix>".into()
            }
            Self::OpenFiles => "raise the limit on open files (ulimit -n)".into(),
            Self::AddressSpace => format!("raise the limit on memory (ulimit -v), {smaller}"),
            Self::FileSize => "raise the limit on file size (ulimit -f)".into(),
            Self::Threads => "raise the limit on processes and threads (ulimit -u)".into(),
            Self::LockedMemory => {
                format!(
                    "raise the limit on locked memory (ulimit -l), or lower {prefix}scif_bulk_size"
                )
            }
            Self::Memory => format!("free some memory, {smaller}"),
            Self::NoProc => "if this is a container, mount /proc in it".into(),
            Self::Timeout => format!("if it is only stopped, raise {prefix}connect_timeout"),
            Self::NoScif => {
                format!(
                    "check the driver and {prefix}scif_library, or set {prefix}transport to shm"
                )
            }
            Self::Transport => format!("give all ranks the same {prefix}transport"),
            Self::ScifNode => "a SCIF node is lost, so check the cards".into(),
            Self::Other
            | Self::RivalBtl
            | Self::NoPml
            | Self::NoOsc
            | Self::NoColl
            | Self::NoProcessId
            | Self::CopyForbidden
            | Self::CopyFailed => {
                return None;
            }
        })
    }
}

impl Diagnosis {
    /// What happened and how to cure it, for a user whose parameters start with `prefix`.
    pub fn sentence(&self, prefix: &str) -> String {
        let cure = self.cause.cure(prefix);
        cure.map_or_else(|| self.what.clone(), |cure| format!("{}; {cure}", self.what))
    }

    /// The diagnosis as one line that [`Self::records_in`] can read back.
    pub fn to_record(&self) -> String {
        format!("{RECORD}{} {}", self.cause, self.what)
    }

    /// Reads the records among what a job printed.
    pub fn records_in(output: &str) -> impl Iterator<Item = Self> {
        output.lines().filter_map(|line| {
            let (cause, what) = line.split_once(RECORD)?.1.split_once(' ')?;
            Some(cause.parse::<Cause>().ok()?.of(what))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_cure_names_parameters_as_its_reader_does() {
        let late = Cause::Timeout.of("it is late");
        assert_eq!(late.sentence(""), "it is late; if it is only stopped, raise connect_timeout");
        assert!(late.sentence("btl_rsamsh_").ends_with(" btl_rsamsh_connect_timeout"));
        assert_eq!(Cause::Other.of("it is odd").sentence(""), "it is odd");
    }

    #[test]
    fn the_cause_in_a_record_does_not_depend_on_its_words() {
        let sent = Cause::FileSize.of("OpenFiles; raise the limit on open files (ulimit -n)");
        let output = format!("noise\n[1,0]<stderr>: {}\n{RECORD}Later cause\n", sent.to_record());
        assert!(Diagnosis::records_in(&output).eq([sent]));
    }
}
