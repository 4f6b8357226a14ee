//! Which Open MPI a job would get, and what its `ompi_info` says.

use std::env;
use std::path::{self, Path, PathBuf};
use std::process::{Command, Stdio};

use super::Options;
use super::report::{Report, Topic};
use super::shell::{as_root, folder_of, quoted, rsamsh};
use crate::installation::own_openmpi;

const SERIES: [&str; 3] = ["4.1.", "5.0.", "6.0."];

/// The series of a version, if rsamsh works with it.
pub fn series(version: &str) -> Option<&'static str> {
    SERIES.into_iter().find(|series| version.starts_with(series))
}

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
    Some(path::absolute(folder_of("mpirun")?).ok()?.parent()?.to_owned())
}

/// The doctor's own command line.
fn doctor(prefix: &Path, given: &[[String; 2]]) -> String {
    format!("{} doctor --openmpi {}{}", rsamsh(), quoted(prefix), mca_options(given))
}

/// Each with a space in front.
pub fn mca_options(given: &[[String; 2]]) -> String {
    let options =
        given.iter().map(|[key, value]| format!(" --mca {} {}", quoted(key), quoted(value)));
    options.collect()
}

/// The command that changes to an Open MPI that rsamsh works with, and gets one if none is known.
fn switching(options: &Options) -> String {
    let changing_to = |prefix: &Path| match options.openmpi {
        Some(_) => doctor(prefix, options.mca.as_chunks().0),
        None => format!("export PATH={}:\"$PATH\"", quoted(prefix.join("bin"))),
    };
    let own = own_openmpi();
    if OpenMpi::ask(&own, Vec::new()).is_ok_and(|openmpi| openmpi.obstacle().is_none()) {
        return changing_to(&own);
    }
    let conda = ["micromamba", "mamba", "conda"].into_iter().find(|it| folder_of(it).is_some());
    if conda.is_none() && folder_of("apt-get").is_some() {
        let apt = format!("{}apt-get", as_root());
        let getting = format!("{apt} update && {apt} install --yes openmpi-bin libopenmpi-dev");
        return format!("{getting} && {}", changing_to("/usr".as_ref()));
    }
    // conda would replace an environment that is there.
    let home = env::home_dir().unwrap_or_default();
    let mut places = (1..).map(|number| home.join(format!("openmpi-env{number}")));
    let place = places.find(|place| !place.exists()).expect("there is no end of them");
    format!(
        "{} create --yes --prefix {} --override-channels --channel conda-forge openmpi=5.0 && {}",
        conda.unwrap_or("conda"),
        quoted(&place),
        changing_to(&place)
    )
}

impl OpenMpi {
    /// Returns it if rsamsh can work with it.
    pub fn examine(options: &Options, report: &mut Report) -> Option<Self> {
        let prefix = options.openmpi.clone().or_else(on_path).unwrap_or_else(own_openmpi);
        let message = match Self::ask(&prefix, options.mca.as_chunks().0.to_vec()) {
            Ok(openmpi) => {
                let name = format!("{} in {}", openmpi.version(), prefix.display());
                let Some(obstacle) = openmpi.obstacle() else {
                    report.ok(Topic::Openmpi, name);
                    return Some(openmpi);
                };
                format!("{name}, {obstacle}")
            }
            Err(why) => format!("There is no working Open MPI in {}: {why}", prefix.display()),
        };
        report.problem(Topic::Openmpi, message, switching(options));
        None
    }

    fn obstacle(&self) -> Option<&'static str> {
        if series(self.version()).is_none() {
            return Some("but rsamsh needs 4.1, 5.0 or 6.0");
        }
        (self.says("option:dlopen") == Some("no") && !self.has_rsamsh())
            .then_some("which was built to load no plugins")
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

    pub fn is_given(&self, name: &str) -> bool {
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

    /// The command that gives an MCA parameter this value, whatever has set it now. For one from the command
    /// line that is the doctor's, with the options that `mpirun` is to have too.
    pub fn setting(&self, name: &str, value: &str) -> String {
        if self.is_given(name) {
            self.asking_again(name, Some(value))
        } else {
            format!("export OMPI_MCA_{name}={}", quoted(value))
        }
    }

    /// The doctor's command line, with another value for one `--mca`, or without that.
    pub fn asking_again(&self, name: &str, value: Option<&str>) -> String {
        doctor(&self.prefix, &self.given_with(name, value))
    }

    /// The parameters of the command line, with another value for one, or without that.
    pub fn given_with(&self, name: &str, value: Option<&str>) -> Vec<[String; 2]> {
        let others = self.given.iter().filter(|[key, _]| key != name).cloned();
        others.chain(value.map(|value| [name, value].map(String::from))).collect()
    }
}
