//! Collects the doctor's findings, and prints them as text or as JSON.

use std::fmt::{self, Display};

use serde::Serialize;
use serde_json::{Value, json};

#[derive(Clone, Copy, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "lowercase")]
enum Level {
    Ok,
    /// rsamsh would be used, but some jobs would be slower or fail.
    Warning,
    /// rsamsh would not be used, so the doctor exits with 1.
    Problem,
}

/// What a finding is about. The report sorts its findings in the order of these variants.
#[derive(Clone, Copy, Debug, PartialEq, Eq, PartialOrd, Ord, Serialize)]
#[serde(rename_all = "snake_case")]
pub enum Topic {
    Openmpi,
    Plugin,
    Parameters,
    Pml,
    Messages,
    Windows,
    Collectives,
    SingleCopy,
    Limits,
    Scif,
}

impl Topic {
    fn title(self) -> &'static str {
        match self {
            Self::Openmpi => "Open MPI",
            Self::Plugin => "Plugin",
            Self::Parameters => "Parameters",
            Self::Pml => "PML",
            Self::Messages => "Messages",
            Self::Windows => "Windows",
            Self::Collectives => "Collectives",
            Self::SingleCopy => "Single copy",
            Self::Limits => "Limits",
            Self::Scif => "SCIF",
        }
    }
}

#[derive(Serialize)]
struct Finding {
    topic: Topic,
    level: Level,
    message: String,
    /// The shell command that removes the cause. Every warning and every problem has one.
    fix: Option<String>,
}

#[derive(Default)]
pub struct Report(Vec<Finding>);

impl Report {
    pub fn ok(&mut self, topic: Topic, message: impl Display) {
        self.add(Finding { topic, level: Level::Ok, message: message.to_string(), fix: None });
    }

    pub fn warning(&mut self, topic: Topic, message: impl Display, fix: impl Display) {
        let (message, fix) = (message.to_string(), Some(fix.to_string()));
        self.add(Finding { topic, level: Level::Warning, message, fix });
    }

    pub fn problem(&mut self, topic: Topic, message: impl Display, fix: impl Display) {
        let (message, fix) = (message.to_string(), Some(fix.to_string()));
        self.add(Finding { topic, level: Level::Problem, message, fix });
    }

    fn add(&mut self, finding: Finding) {
        self.0.insert(self.0.partition_point(|earlier| earlier.topic <= finding.topic), finding);
    }

    fn worst(&self) -> Level {
        self.0.iter().map(|finding| finding.level).max().unwrap_or(Level::Ok)
    }

    /// Whether nothing found so far keeps rsamsh from being used.
    pub fn is_used(&self) -> bool {
        self.worst() < Level::Problem
    }

    pub fn to_json(&self) -> Value {
        json!({
            "version": env!("CARGO_PKG_VERSION"),
            "used": self.is_used(),
            "full_speed": self.worst() == Level::Ok,
            "findings": self.0,
        })
    }
}

impl Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const INDENT: &str = "                      ";
        for Finding { topic, level, message, fix } in &self.0 {
            let level = ["ok", "WARNING", "PROBLEM"][*level as usize];
            writeln!(
                f,
                "{level:9}{:13}{}",
                topic.title(),
                message.replace('\n', &format!("\n{INDENT}"))
            )?;
            fix.iter().try_for_each(|fix| writeln!(f, "{INDENT}fix: {fix}"))?;
        }
        let verdict = match self.worst() {
            Level::Ok => "Your jobs will use rsamsh, at full speed.",
            Level::Warning => "Your jobs will use rsamsh, but see the warnings.",
            Level::Problem => "Your jobs will NOT use rsamsh. Apply the fixes, and run this again.",
        };
        writeln!(f, "\n{verdict}")
    }
}
