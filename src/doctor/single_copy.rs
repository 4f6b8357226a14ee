//! Whether the kernel copied for the trial, and if not, why.

use std::fs;

use config::{Cause, Counter, PREFIX, Parameter, Settings, SingleCopy};

use super::openmpi::OpenMpi;
use super::rank::LONG_MESSAGE;
use super::report::{Report, Topic};
use super::trial::Trial;

const MOST_GETS: &str = "pml_ob1_max_rdma_per_request";

pub fn examine(openmpi: &OpenMpi, settings: &Settings, trial: &Trial, report: &mut Report) {
    if !trial.was_carried() {
        return;
    }
    let by_parameter = |name: &str| {
        let default = Parameter::named(name).expect("the table has it").default;
        let name = format!("{PREFIX}{name}");
        (
            format!("{name} is set so by {}", openmpi.source_of(&name)),
            openmpi.setting(&name, default),
        )
    };
    let refusal = trial.diagnoses().find(|diagnosis| diagnosis.cause.is_of_single_copy());
    let (why, fix) = match refusal {
        Some(refusal) => {
            let read = |path| fs::read_to_string(path).unwrap_or_default();
            let (cause, fix) = cause(
                refusal.cause,
                &read("/proc/sys/kernel/yama/ptrace_scope"),
                &read("/proc/self/status"),
            );
            (format!("{}.\n{cause}", refusal.what), fix.to_owned())
        }
        None if settings.single_copy == SingleCopy::Off => by_parameter("single_copy"),
        None if settings.single_copy_min > LONG_MESSAGE => by_parameter("single_copy_min"),
        None if trial.ranks_with(Counter::SingleCopies) > 0 => {
            return report.ok(Topic::SingleCopy, "Allowed: the kernel copied a long message");
        }
        None if trial.ranks_with(Counter::ScifSends) > 0 => by_parameter("transport"),
        None => {
            let why = format!("ob1 fetches no message by a get, as when {MOST_GETS} is 0");
            (why, openmpi.setting(MOST_GETS, "4"))
        }
    };
    report.warning(
        Topic::SingleCopy,
        format!("Not used, so long messages may be slower: {why}"),
        fix,
    );
}

/// What lies behind a rank's `refusal`, and the cure, given Yama's setting and the process's status.
fn cause(refusal: Cause, yama: &str, status: &str) -> (&'static str, &'static str) {
    let is_filtered = status.lines().any(|line| line.split_whitespace().eq(["Seccomp:", "2"]));
    let is_forbidden = refusal == Cause::CopyForbidden;
    match yama.trim() {
        _ if refusal == Cause::NoProcessId => (
            "The ranks are in containers of their own, or in a sandbox such as gVisor",
            "docker run --pid=host ...  # or your runtime's like",
        ),
        "2" if is_forbidden => {
            ("Yama lets only root do that", "sudo sysctl kernel.yama.ptrace_scope=1")
        }
        "3" if is_forbidden => (
            "Yama lets nobody do that until the next boot",
            "echo kernel.yama.ptrace_scope=1 | sudo tee /etc/sysctl.d/99-ptrace.conf  # and reboot",
        ),
        _ if is_filtered => (
            "A seccomp filter is in force, as in a container",
            "docker run --cap-add=SYS_PTRACE ...  # or your runtime's like",
        ),
        _ if is_forbidden => (
            "The ranks may not trace each other, by a security module's rule or as set-user-id programs",
            "sudo setsebool deny_ptrace off  # for SELinux",
        ),
        _ => (
            "This kernel lacks CONFIG_CROSS_MEMORY_ATTACH, so only another would help",
            "export OMPI_MCA_btl_rsamsh_single_copy=off  # saves the attempts",
        ),
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_refusal_is_put_down_to_the_likeliest_cause() {
        let refusal = |code| {
            shm::NoSingleCopy::Refused("process_vm_readv", std::io::Error::from_raw_os_error(code))
        };
        for (why, yama, seccomp, word) in [
            (refusal(1), "2\n", 2, "only root"),
            (refusal(1), "3\n", 0, "next boot"),
            (refusal(38), "2\n", 2, "seccomp"),
            (refusal(1), "1\n", 2, "seccomp"),
            (refusal(1), "", 0, "security module"),
            (refusal(38), "", 0, "CROSS_MEMORY_ATTACH"),
            (shm::NoSingleCopy::Nameless, "2\n", 2, "containers"),
            (shm::NoSingleCopy::WrongId, "", 0, "gVisor"),
        ] {
            let status = format!("NoNewPrivs:\t0\nSeccomp:\t{seccomp}\n");
            assert!(
                cause(config::Diagnosis::from(&why).cause, yama, &status).0.contains(word),
                "{word}"
            );
        }
    }
}
