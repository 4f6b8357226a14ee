//! Finds the Open MPI that a job would use, and answers questions about it from the output of its `ompi_info`.

use std::env;
use std::path::{self, Path, PathBuf};
use std::process::{Command, Stdio};

use super::report::{Report, Topic};
use super::shell::{as_root, folder_of, quoted, rsamsh};
use crate::installation::own_openmpi;

const SERIES: [&str; 3] = ["4.1.", "5.0.", "6.0."];

/// The series of an Open MPI version, such as `5.0.` for `5.0.7`, or `None` if rsamsh does not support that series.
pub fn series(version: &str) -> Option<&'static str> {
    SERIES.into_iter().find(|series| version.starts_with(series))
}

pub struct OpenMpi {
    pub prefix: PathBuf,
    /// The key and value of each `--mca` on the doctor's command line.
    pub given: Vec<[String; 2]>,
    /// The output of `ompi_info --parsable --all`.
    listing: String,
    /// What `ompi_info` printed on standard error.
    pub complaints: String,
}

/// The prefix of the `mpirun` that a shell would start.
fn on_path() -> Option<PathBuf> {
    Some(path::absolute(folder_of("mpirun")?).ok()?.parent()?.to_owned())
}

/// The shell command that runs the doctor again, for the Open MPI in `prefix` and with the parameters `given`.
fn doctor(prefix: &Path, given: &[[String; 2]]) -> String {
    format!("{} doctor --openmpi {}{}", rsamsh(), quoted(prefix), mca_options(given))
}

/// Formats parameters as `--mca KEY VALUE` options, each after a space, to append to a shell command.
pub fn mca_options(given: &[[String; 2]]) -> String {
    let options =
        given.iter().map(|[key, value]| format!(" --mca {} {}", quoted(key), quoted(value)));
    options.collect()
}

/// The shell command that switches to a supported Open MPI, after installing one if the Open MPI that this command
/// was built for does not work. `named` is the doctor's `--openmpi`; without it, the fix changes `PATH`.
fn switch_command(named: Option<&Path>, given: &[[String; 2]]) -> String {
    let changing_to = |prefix: &Path| match named {
        Some(_) => doctor(prefix, given),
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
    // `conda create` would replace an existing environment, so the fix names a folder that does not exist yet.
    let home = env::home_dir().unwrap_or_default();
    let mut places = (1..).map(|number| home.join(format!("openmpi-env{number}")));
    let place = places
        .find(|place| !place.exists())
        .expect("no unused name is left for a conda environment");
    format!(
        "{} create --yes --prefix {} --override-channels --channel conda-forge openmpi=5.0 && {}",
        conda.unwrap_or("conda"),
        quoted(&place),
        changing_to(&place)
    )
}

impl OpenMpi {
    /// The prefix that is `named`, or else that of the Open MPI on `PATH`, or else the one that rsamsh was built for.
    pub fn prefix(named: Option<&Path>) -> PathBuf {
        named.map(Path::to_owned).or_else(on_path).unwrap_or_else(own_openmpi)
    }

    /// Reports which Open MPI a job would use, and returns it if rsamsh supports it. `named` is the doctor's
    /// `--openmpi`, and `given` holds its `--mca` options.
    pub fn examine(
        named: Option<&Path>,
        given: &[[String; 2]],
        report: &mut Report,
    ) -> Option<Self> {
        let prefix = Self::prefix(named);
        let message = match Self::ask(&prefix, given.to_vec()) {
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
        report.problem(Topic::Openmpi, message, switch_command(named, given));
        None
    }

    /// Why rsamsh cannot run in this Open MPI, as the end of a sentence, or `None` if it can.
    fn obstacle(&self) -> Option<&'static str> {
        if series(self.version()).is_none() {
            return Some("but rsamsh needs 4.1, 5.0 or 6.0");
        }
        (self.says("option:dlopen") == Some("no") && !self.has_rsamsh())
            .then_some("which was built to load no plugins")
    }

    /// Runs the `ompi_info` in `prefix` with the parameters `given`.
    pub fn ask(prefix: &Path, given: Vec<[String; 2]>) -> Result<Self, String> {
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

    /// The value that `ompi_info` gives for a key such as `path:libdir`.
    pub fn says(&self, key: &str) -> Option<&str> {
        let value = self.listing.lines().find_map(|line| line.strip_prefix(key)?.strip_prefix(':'));
        value.map(|value| value.trim_matches('"'))
    }

    pub fn version(&self) -> &str {
        self.says("ompi:version:full").unwrap_or_default()
    }

    /// Whether `ompi_info` loaded rsamsh's component of `framework`.
    pub fn has_component(&self, framework: &str) -> bool {
        self.says(&format!("mca:{framework}:rsamsh:version")).is_some()
    }

    pub fn has_rsamsh(&self) -> bool {
        self.has_component("btl")
    }

    fn about_parameter(&self, name: &str, field: &str) -> Option<&str> {
        let middle = format!(":param:{}:{field}:", name.trim_start_matches("opal_"));
        // A carriage return at the end of a line is part of the value.
        self.listing
            .split('\n')
            .find_map(|line| Some(line.split_once(&middle)?.1.trim_matches('"')))
    }

    /// The value of an MCA parameter, or `None` if no component that `ompi_info` loaded registers it.
    pub fn parameter(&self, name: &str) -> Option<&str> {
        self.about_parameter(name, "value")
    }

    pub fn is_given(&self, name: &str) -> bool {
        self.given.iter().any(|[key, _]| key == name)
    }

    /// Where an MCA parameter was set (`--mca`, a variable or a file), in words that can follow "it is set by".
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

    /// The shell command that sets the MCA parameter `name` to `value`. That is an `export`, which overrides the
    /// parameter files. An `export` cannot override `--mca`, so in that case it is the doctor's corrected command line.
    pub fn setting(&self, name: &str, value: &str) -> String {
        if self.is_given(name) {
            self.asking_again(name, Some(value))
        } else {
            format!("export OMPI_MCA_{name}={}", quoted(value))
        }
    }

    /// The doctor's command line with the `--mca` option `name` set to `value`, or left out if `value` is `None`.
    pub fn asking_again(&self, name: &str, value: Option<&str>) -> String {
        doctor(&self.prefix, &self.given_with(name, value))
    }

    /// The doctor's `--mca` options with `name` set to `value`, or left out if `value` is `None`.
    pub fn given_with(&self, name: &str, value: Option<&str>) -> Vec<[String; 2]> {
        let others = self.given.iter().filter(|[key, _]| key != name).cloned();
        others.chain(value.map(|value| [name, value].map(String::from))).collect()
    }
}
