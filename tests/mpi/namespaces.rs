//! Jobs in namespaces of their own.

use std::fs;
use std::io::{self, Write};
use std::os::unix::fs::MetadataExt;
use std::process::Command;

use crate::built::{ROOT, is_series_5, prefix};
use crate::job::Job;

/// Says that the test is skipped, if `wrapper` lacks the right to make its namespaces.
fn can_run(wrapper: &[String]) -> Option<()> {
    let trial = Command::new(&wrapper[0]).args(&wrapper[1..]).arg("true").output().unwrap();
    if !trial.status.success() {
        // Straight to the terminal, past the harness that hides what a passing test prints.
        io::stderr()
            .write_all(
                &[b"skipped, as no namespaces can be made here: ", &trial.stderr[..]].concat(),
            )
            .unwrap();
    }
    trial.status.success().then_some(())
}

impl Job {
    /// Runs the launcher as root of a mount namespace of its own, after the shell code `set_up`.
    pub fn in_namespaces(mut self, set_up: &str) -> Option<Self> {
        let is_root = fs::metadata(self.folder.path()).unwrap().uid() == 0;
        let unshare =
            if is_root { "unshare --mount" } else { "unshare --user --map-root-user --mount" };
        self.wrapper = unshare.split(' ').map(String::from).collect();
        can_run(&self.wrapper)?;
        self.wrapper.extend([
            "sh".to_owned(),
            "-c".to_owned(),
            format!("{set_up} && exec \"$0\" \"$@\""),
        ]);
        Some(self)
    }

    /// Spreads the ranks in blocks over hosts that are made of namespaces.
    pub fn across_hosts(mut self, count: usize) -> Option<Self> {
        self.wrapper = vec![format!("{ROOT}/tests/hosts/network"), count.to_string()];
        can_run(&self.wrapper)?;
        let hosts: Vec<_> =
            (1..=count).map(|host| format!("host{host}:{}", self.ranks.div_ceil(count))).collect();

        self.options = ["--host", &hosts.join(","), "--bind-to", "none"].map(str::to_owned).into();
        self.options.extend(["--prefix".to_owned(), prefix().display().to_string()]);
        let agent = if is_series_5() { "plm_ssh_agent" } else { "plm_rsh_agent" };
        Some(self.mca(agent, &format!("{ROOT}/tests/hosts/agent")))
    }
}
