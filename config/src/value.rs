//! The kinds of value that a parameter can have, and how people write them.

use std::ops::RangeInclusive;
use std::path::PathBuf;
use std::time::Duration;

/// Which way a process may copy straight between two memories, by the kernel or by DMA.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum SingleCopy {
    /// Both ways, wherever the policy finds that faster.
    Auto,
    /// Only by reading from the peer.
    Get,
    /// Only by writing to the peer.
    Put,
    /// Neither way, so all data passes through shared memory.
    Off,
}

/// Which pairs talk over SCIF.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum Transport {
    /// Only pairs on different SCIF nodes, which share no memory.
    Auto,
    /// No pair, so that libscif is not needed.
    Shm,
    /// Every pair, even on one node, which is how SCIF is tested.
    Scif,
}

/// What a job does once all its ranks are found to wait for each other.
#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub enum OnDeadlock {
    /// It prints who waits for whom, and goes on waiting.
    Report,
    /// It prints that, and ends.
    Abort,
    /// It does not look for a deadlock.
    Off,
}

pub trait Kind {
    type Value;

    /// Parses text that is already trimmed and in lower case.
    fn parse(&self, text: &str) -> Option<Self::Value>;

    /// Completes the sentence "it must be ...".
    fn allowed(&self) -> String;

    fn read(&self, text: &str) -> Option<Self::Value> {
        self.parse(&bare(text).to_ascii_lowercase())
    }
}

fn bare(text: &str) -> &str {
    text.trim().trim_matches(['"', '\'']).trim()
}

/// Suffixes and their factors, smallest first. The first of equals is the one shown.
type Units = [(&'static str, u64)];

const PLAIN: &Units = &[("", 1)];
const BYTES: &Units = &[("", 1), ("k", 1 << 10), ("m", 1 << 20), ("g", 1 << 30)];
const NANOSECONDS: &Units = &[
    ("ns", 1),
    ("us", 1000),
    ("µs", 1000),
    ("ms", 1_000_000),
    ("s", SECOND),
    ("sec", SECOND),
    ("min", 60 * SECOND),
    ("h", 3600 * SECOND),
];
const SECOND: u64 = 1_000_000_000;

/// Reads a number with one of `units`. It may have a fraction, which is rounded to the smallest unit, but for a fraction
/// of that unit itself.
fn number(text: &str, units: &Units) -> Option<u64> {
    let (text, radix) = text.strip_prefix("0x").map_or((text, 10), |digits| (digits, 16));
    let end = text.find(|c: char| !c.is_digit(radix) && c != '.');
    let (digits, unit) = text.split_at(end.unwrap_or(text.len()));
    let (_, factor) = units.iter().find(|(suffix, _)| *suffix == unit.trim())?;
    let (whole, fraction) = digits.split_once('.').unwrap_or((digits, ""));
    let scale = u128::from(radix).checked_pow(fraction.len().try_into().ok()?)?;
    let scaled = u128::from_str_radix(&[whole, fraction].concat(), radix).ok()?;
    (*factor > 1 || scaled.is_multiple_of(scale)).then_some(())?;
    (scaled.checked_mul((*factor).into())?.checked_add(scale / 2)? / scale).try_into().ok()
}

fn shown(value: u64, units: &Units) -> String {
    let exact =
        units.iter().filter(|(_, factor)| value >= *factor && value.is_multiple_of(*factor));
    let exact = exact.min_by_key(|(_, factor)| value / factor);
    let (suffix, factor) = exact.unwrap_or(&units[0]);
    format!("{}{suffix}", value / factor)
}

fn within(text: &str, units: &Units, range: &RangeInclusive<usize>) -> Option<usize> {
    usize::try_from(number(text, units)?).ok().filter(|value| range.contains(value))
}

pub struct Switch;

impl Kind for Switch {
    type Value = bool;

    fn parse(&self, text: &str) -> Option<bool> {
        match text {
            "1" | "on" | "yes" | "true" | "enabled" => Some(true),
            "0" | "off" | "no" | "false" | "disabled" => Some(false),
            _ => None,
        }
    }

    fn allowed(&self) -> String {
        "0 or 1".to_owned()
    }
}

pub struct Mode;

impl Kind for Mode {
    type Value = SingleCopy;

    fn parse(&self, text: &str) -> Option<SingleCopy> {
        match text {
            "auto" => Some(SingleCopy::Auto),
            "get" => Some(SingleCopy::Get),
            "put" => Some(SingleCopy::Put),
            _ => Switch.parse(text).map(|on| if on { SingleCopy::Auto } else { SingleCopy::Off }),
        }
    }

    fn allowed(&self) -> String {
        "auto, get, put or off".to_owned()
    }
}

pub struct Transports;

impl Kind for Transports {
    type Value = Transport;

    fn parse(&self, text: &str) -> Option<Transport> {
        match text {
            "auto" => Some(Transport::Auto),
            "shm" => Some(Transport::Shm),
            "scif" => Some(Transport::Scif),
            _ => None,
        }
    }

    fn allowed(&self) -> String {
        "auto, shm or scif".to_owned()
    }
}

pub struct Reaction;

impl Kind for Reaction {
    type Value = OnDeadlock;

    fn parse(&self, text: &str) -> Option<OnDeadlock> {
        match text {
            "report" => Some(OnDeadlock::Report),
            "abort" => Some(OnDeadlock::Abort),
            _ => Switch.parse(text).map(|on| if on { OnDeadlock::Report } else { OnDeadlock::Off }),
        }
    }

    fn allowed(&self) -> String {
        "report, abort or off".to_owned()
    }
}

/// A switch for writing a file, which can also name that file. The field is the name that 1 stands for.
pub struct Output(pub &'static str);

impl Kind for Output {
    type Value = Option<PathBuf>;

    fn parse(&self, text: &str) -> Option<Option<PathBuf>> {
        Switch.parse(text).map(|on| on.then(|| self.0.into()))
    }

    fn allowed(&self) -> String {
        "0, 1 or a file name".to_owned()
    }

    fn read(&self, text: &str) -> Option<Option<PathBuf>> {
        let named = || Some(FileName.read(text).map(PathBuf::from));
        self.parse(&bare(text).to_ascii_lowercase()).or_else(named)
    }
}

pub struct FileName;

impl Kind for FileName {
    type Value = String;

    fn parse(&self, text: &str) -> Option<String> {
        (!text.is_empty()).then(|| text.to_owned())
    }

    fn allowed(&self) -> String {
        "a file name or a path".to_owned()
    }

    fn read(&self, text: &str) -> Option<String> {
        self.parse(bare(text))
    }
}

pub struct Count(pub RangeInclusive<usize>);

impl Kind for Count {
    type Value = usize;

    fn parse(&self, text: &str) -> Option<usize> {
        within(text, PLAIN, &self.0)
    }

    fn allowed(&self) -> String {
        format!("a number from {} to {}", self.0.start(), self.0.end())
    }
}

pub struct PowerOfTwo(pub RangeInclusive<usize>);

impl Kind for PowerOfTwo {
    type Value = usize;

    fn parse(&self, text: &str) -> Option<usize> {
        within(text, PLAIN, &self.0).filter(|value| value.is_power_of_two())
    }

    fn allowed(&self) -> String {
        format!("a power of two from {} to {}", self.0.start(), self.0.end())
    }
}

pub struct Size(pub RangeInclusive<usize>);

impl Kind for Size {
    type Value = usize;

    fn parse(&self, text: &str) -> Option<usize> {
        let bare = text.strip_suffix("ib").or_else(|| text.strip_suffix('b'));
        within(text, BYTES, &self.0).or_else(|| within(bare?, BYTES, &self.0))
    }

    fn allowed(&self) -> String {
        let [from, to] = [self.0.start(), self.0.end()].map(|size| shown(*size as u64, BYTES));
        format!("a size from {from} to {to}")
    }
}

pub struct Time(pub RangeInclusive<Duration>);

impl Kind for Time {
    type Value = Duration;

    fn parse(&self, text: &str) -> Option<Duration> {
        number(text, NANOSECONDS).map(Duration::from_nanos).filter(|time| self.0.contains(time))
    }

    fn allowed(&self) -> String {
        let [from, to] =
            [self.0.start(), self.0.end()].map(|time| shown(time.as_nanos() as u64, NANOSECONDS));
        format!("a time from {from} to {to}, with its unit (ns, us, ms, s, min or h)")
    }
}
