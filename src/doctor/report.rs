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
pub struct Report {
    findings: Vec<Finding>,
    /// One of rsamsh's layers is off, for a reason that needs no fix.
    has_aside: bool,
}

impl Report {
    pub fn ok(&mut self, topic: Topic, message: impl Display) {
        self.add(Finding { topic, level: Level::Ok, message: message.to_string(), fix: None });
    }

    /// Reports that a layer of rsamsh is not used, where nothing is wrong.
    pub fn aside(&mut self, topic: Topic, message: impl Display) {
        self.has_aside = true;
        self.ok(topic, message);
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
        let place = self.findings.partition_point(|earlier| earlier.topic <= finding.topic);
        self.findings.insert(place, finding);
    }

    fn worst(&self) -> Level {
        self.findings.iter().map(|finding| finding.level).max().unwrap_or(Level::Ok)
    }

    /// Whether nothing found so far keeps rsamsh from being used.
    pub fn is_used(&self) -> bool {
        self.worst() < Level::Problem
    }

    pub fn to_json(&self) -> Value {
        json!({
            "version": env!("CARGO_PKG_VERSION"),
            "used": self.is_used(),
            "full_speed": self.worst() == Level::Ok && !self.has_aside,
            "findings": self.findings,
        })
    }
}

impl Display for Report {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        const INDENT: &str = "                      ";
        for Finding { topic, level, message, fix } in &self.findings {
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
            Level::Ok if self.has_aside => "Your jobs will use rsamsh, but not every layer of it.",
            Level::Ok => "Your jobs will use rsamsh, at full speed.",
            Level::Warning => "Your jobs will use rsamsh, but see the warnings.",
            Level::Problem => "Your jobs will NOT use rsamsh. Apply the fixes, and run this again.",
        };
        writeln!(f, "\n{verdict}")
    }
}
