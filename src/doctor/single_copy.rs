//! Reports whether the trial's long message went by single copy (`process_vm_readv`), and if not, why.

use std::fs;

use config::{Cause, Counter, PREFIX, Settings, SingleCopy};

use super::openmpi::OpenMpi;
use super::rank::LONG_MESSAGE;
use super::report::{Report, Topic};
use super::settings::default_of;
use super::shell::as_root;
use super::trial::Trial;

/// The parameter that limits ob1's gets for one message. At 0, ob1 never asks the BTL for a single copy.
const MOST_GETS: &str = "pml_ob1_max_rdma_per_request";

pub fn examine(openmpi: &OpenMpi, settings: &Settings, trial: &Trial, report: &mut Report) {
    if !trial.was_carried() {
        return;
    }
    let by_parameter = |name: &str| {
        let default = default_of(name);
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
                &read("/sys/fs/selinux/booleans/deny_ptrace"),
                &read("/proc/self/status"),
            );
            match fix {
                Some(fix) => (format!("{}.\n{cause}", refusal.what), fix),
                None => (
                    format!(
                        "{}.\n{cause}.\nNo command in here cures that, but this saves the attempts",
                        refusal.what
                    ),
                    openmpi.setting("btl_rsamsh_single_copy", "off"),
                ),
            }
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

/// Explains why the kernel refused single copy to a rank, and gives the shell command that cures it, if there is one.
/// `yama`, `selinux` and `status` are the contents of `ptrace_scope`, `deny_ptrace` and `/proc/self/status`.
fn cause(
    refusal: Cause,
    yama: &str,
    selinux: &str,
    status: &str,
) -> (&'static str, Option<String>) {
    let is_filtered = status.lines().any(|line| line.split_whitespace().eq(["Seccomp:", "2"]));
    let (is_forbidden, sudo) = (refusal == Cause::CopyForbidden, as_root());
    match yama.trim() {
        _ if refusal == Cause::NoProcessId => (
            "The ranks are in containers of their own, which takes Docker's --pid=host or the like, or in a sandbox such as gVisor",
            None,
        ),
        "2" if is_forbidden => (
            "Yama lets only root do that",
            Some(format!("echo 1 | {sudo}tee /proc/sys/kernel/yama/ptrace_scope")),
        ),
        "3" if is_forbidden => (
            "Yama lets nobody do that, and the fix takes effect at the next boot",
            Some(format!(
                "echo kernel.yama.ptrace_scope=1 | {sudo}tee /etc/sysctl.d/99-ptrace.conf"
            )),
        ),
        _ if is_forbidden && selinux.starts_with('1') => {
            ("SELinux lets nobody do that", Some(format!("{sudo}setsebool deny_ptrace off")))
        }
        _ if is_filtered => (
            "A seccomp filter is in force, as in a container without Docker's --cap-add=SYS_PTRACE or the like",
            None,
        ),
        _ if is_forbidden => (
            "The ranks may not trace each other, by a security module's rule or as set-user-id programs",
            None,
        ),
        _ => ("This kernel lacks CONFIG_CROSS_MEMORY_ATTACH", None),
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
                cause(config::Diagnosis::from(&why).cause, yama, "", &status).0.contains(word),
                "{word}"
            );
        }
    }
}
