//! Runs jobs in Linux namespaces, which stand in for containers and for other hosts.

use crate::built::{ROOT, prefix, series};
use crate::job::{Cores, Job};

/// The words that run a command as root of a new mount namespace. An ordinary user needs a user namespace for that.
pub fn unshare() -> Vec<String> {
    let is_root = rustix::process::geteuid().is_root();
    let words = if is_root { "unshare --mount" } else { "unshare --user --map-root-user --mount" };
    words.split(' ').map(String::from).collect()
}

/// The words that make `count` hosts out of network namespaces, and run a command on the first host.
fn network(count: usize) -> Vec<String> {
    vec![format!("{ROOT}/tests/hosts/network"), count.to_string()]
}

impl Job {
    /// Runs `mpirun` as root of a new mount namespace, after the shell code `set_up`. The test needs `NAMESPACES`.
    pub fn in_namespaces(mut self, set_up: &str) -> Self {
        self.wrapper = unshare();
        self.wrapper.extend([
            "sh".to_owned(),
            "-c".to_owned(),
            format!("{set_up} && exec \"$0\" \"$@\""),
        ]);
        self
    }

    /// Has a Slurm of one node start the ranks, inside a host that is made of namespaces. The test needs `HOSTS` and `SLURM`.
    pub fn under_slurm(mut self) -> Self {
        self.wrapper = [network(1), vec![format!("{ROOT}/tests/hosts/slurm")]].concat();
        self.is_under_slurm = true;
        self.cores(Cores::Own)
    }

    /// Spreads the ranks in blocks over `count` hosts that are made of namespaces. The test needs `HOSTS`.
    pub fn across_hosts(mut self, count: usize) -> Self {
        (self.wrapper, self.interface) = (network(count), "eth0");
        let hosts: Vec<_> =
            (1..=count).map(|host| format!("host{host}:{}", self.ranks.div_ceil(count))).collect();

        self.options = ["--host", &hosts.join(","), "--bind-to", "none"].map(str::to_owned).into();
        self.options.extend(["--prefix".to_owned(), prefix().display().to_string()]);
        let agent = if series() >= 5 { "plm_ssh_agent" } else { "plm_rsh_agent" };
        // A rank that uses TCP never sleeps, so it would hold up the ranks of any other job.
        self.mca(agent, &format!("{ROOT}/tests/hosts/agent")).cores(Cores::Own)
    }
}
