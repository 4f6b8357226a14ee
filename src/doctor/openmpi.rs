//! Which Open MPI a job would get, and what its `ompi_info` says.

use std::env;
use std::path::{self, Path, PathBuf};
use std::process::{Command, Stdio};

use super::report::{Report, Topic};
use super::{Options, quoted};
use crate::installation::OPENMPI_PREFIX;

pub const SERIES: [&str; 2] = ["4.1.", "5.0."];

pub struct OpenMpi {
    pub prefix: PathBuf,
    /// The parameters from the doctor's command line.
    pub given: Vec<[String; 2]>,
    listing: String,
    /// What `ompi_info` printed on standard error.
    pub complaints: String,
}

/// The prefix of the `mpirun` that a shell would start.
fn on_path() -> Option<PathBuf> {
    let folders = env::var_os("PATH")?;
    let bin = env::split_paths(&folders).find(|folder| folder.join("mpirun").exists())?;
    Some(path::absolute(bin).ok()?.parent()?.to_owned())
}

impl OpenMpi {
    /// Returns it if rsamsh can work with it.
    pub fn examine(options: &Options, report: &mut Report) -> Option<Self> {
        let prefix =
            options.openmpi.clone().or_else(on_path).unwrap_or_else(|| OPENMPI_PREFIX.into());
        let given = options.mca.as_chunks().0.to_vec();
        let switch = if !Path::new(OPENMPI_PREFIX).join("bin/ompi_info").exists()
            || prefix == Path::new(OPENMPI_PREFIX)
        {
            "conda install -c conda-forge 'openmpi=5.0.*'".to_owned()
        } else if options.openmpi.is_some() {
            format!("rsamsh doctor --openmpi {}", quoted(OPENMPI_PREFIX))
        } else {
            format!("export PATH={}:\"$PATH\"", quoted(format!("{OPENMPI_PREFIX}/bin")))
        };
        let openmpi = match Self::ask(&prefix, given) {
            Ok(openmpi) => openmpi,
            Err(why) => {
                let message =
                    format!("There is no working Open MPI in {}: {why}", prefix.display());
                report.problem(Topic::Openmpi, message, switch);
                return None;
            }
        };
        let name = format!("{} in {}", openmpi.version(), prefix.display());
        if !SERIES.iter().any(|series| openmpi.version().starts_with(series)) {
            report.problem(Topic::Openmpi, format!("{name}, but rsamsh needs 4.1 or 5.0"), switch);
            return None;
        }
        if openmpi.says("option:dlopen") == Some("no") && !openmpi.has_rsamsh() {
            report.problem(
                Topic::Openmpi,
                format!("{name}, which was built to load no plugins"),
                switch,
            );
            return None;
        }
        report.ok(Topic::Openmpi, name);
        Some(openmpi)
    }

    fn ask(prefix: &Path, given: Vec<[String; 2]>) -> Result<Self, String> {
        let mut command = Command::new(prefix.join("bin/ompi_info"));
        command.args(["--parsable", "--all"]).env(config::RECORDS, "1").stdin(Stdio::null());
        command.envs(given.iter().map(|[key, value]| (format!("OMPI_MCA_{key}"), value)));
        let output =
            command.output().map_err(|error| format!("cannot run bin/ompi_info: {error}"))?;
        let [listing, complaints] = [output.stdout, output.stderr]
            .map(|bytes| String::from_utf8_lossy(&bytes).into_owned());
        let openmpi = Self { prefix: prefix.to_owned(), given, listing, complaints };
        if openmpi.version().is_empty() {
            return Err(format!(
                "ompi_info ended with {}\n{}",
                output.status,
                openmpi.complaints.trim()
            ));
        }
        Ok(openmpi)
    }

    /// The value of a key such as `path:libdir`.
    pub fn says(&self, key: &str) -> Option<&str> {
        let value = self.listing.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix(':'));
        value.map(|value| value.trim_matches('"'))
    }

    pub fn version(&self) -> &str {
        self.says("ompi:version:full").unwrap_or_default()
    }

    /// Whether it has loaded rsamsh's component of that framework.
    pub fn has_component(&self, framework: &str) -> bool {
        self.says(&format!("mca:{framework}:rsamsh:version")).is_some()
    }

    pub fn has_rsamsh(&self) -> bool {
        self.has_component("btl")
    }

    fn about_parameter(&self, name: &str, field: &str) -> Option<&str> {
        let middle = format!(":param:{}:{field}:", name.trim_start_matches("opal_"));
        self.listing.lines().find_map(|line| Some(line.split_once(&middle)?.1.trim_matches('"')))
    }

    /// The value of an MCA parameter, if it is known.
    pub fn parameter(&self, name: &str) -> Option<&str> {
        self.about_parameter(name, "value")
    }

    fn is_given(&self, name: &str) -> bool {
        self.given.iter().any(|[key, _]| key == name)
    }

    /// Where an MCA parameter was set, as in "it is set by ...".
    pub fn source_of(&self, name: &str) -> String {
        match self.about_parameter(name, "source").unwrap_or("default") {
            _ if self.is_given(name) => "--mca".to_owned(),
            "default" => "default".to_owned(),
            "environment" if env::var_os(format!("OMPI_MCA_{name}")).is_some() => {
                format!("OMPI_MCA_{name}")
            }
            "environment" => "the environment".to_owned(),
            file => file.trim_start_matches("file (").trim_end_matches(')').to_owned(),
        }
    }

    /// The command that gives an MCA parameter this value, whatever has set it now.
    pub fn setting(&self, name: &str, value: &str) -> String {
        if self.is_given(name) {
            format!("mpirun --mca {name} {} ./your-program", quoted(value))
        } else {
            format!("export OMPI_MCA_{name}={}", quoted(value))
        }
    }
}
