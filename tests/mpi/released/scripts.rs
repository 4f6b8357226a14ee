//! Holds the scripts to their released options, and CMake to its variables and targets. These tests build nothing;
//! `tests/install` builds and installs with the same options.

use std::fs;
use std::path::Path;
use std::process::Command;

use super::assert_ends;
use crate::built::{ROOT, prefix, stdout_of};
use crate::job::alone;

/// Runs a script, with the arguments that follow its path, for a user whose home is `home`.
fn script(home: &Path, line: &str) -> Command {
    let mut words = line.split(' ');
    let mut command = Command::new(Path::new(ROOT).join(words.next().unwrap()));
    command.args(words).current_dir(home).env("HOME", home).env("RSAMSH_CACHE", home.join("kept"));
    command
}

#[track_caller]
fn assert_each_ends(lines: &[(&str, i32, &[&str])]) {
    let home = tempfile::tempdir().unwrap();
    for (line, status, words) in lines {
        assert_ends(&mut script(home.path(), line), *status, words);
    }
}

#[test]
fn install_has_its_options() {
    let options = &["--user", "--openmpi PREFIX", "--tarball FILE", "--uninstall"];
    assert_each_ends(&[
        ("scripts/install --help", 0, options),
        ("scripts/install -h", 0, options),
        ("scripts/install --nonesuch", 2, &[]),
        ("scripts/install --tarball", 2, &[]),
        ("scripts/install --user --openmpi /nowhere --tarball file", 1, &["'/nowhere'"]),
        ("scripts/install --user --openmpi=/nowhere --tarball=file", 1, &["'/nowhere'"]),
    ]);
}

#[test]
fn install_uninstalls_what_the_release_installed_for_a_user() {
    let home = tempfile::tempdir().unwrap();
    let files = [".openmpi/components/mca_btl_rsamsh.so", ".local/bin/rsamsh"];
    let files = files.map(|file| home.path().join(file));
    for file in &files {
        fs::create_dir_all(file.parent().unwrap()).unwrap();
        fs::write(file, "").unwrap();
    }
    assert_ends(&mut script(home.path(), "scripts/install --user --uninstall"), 0, &[]);
    assert_eq!(files.iter().find(|file| file.exists()), None);
}

#[test]
fn apply_demo_and_test_have_their_options() {
    let parts = &["--all", "scif", "faults", "hosts", "in-tree", "install"];
    assert_each_ends(&[
        ("ompi-patches/apply --help", 0, &["[--reverse] TREE"]),
        ("ompi-patches/apply -h", 0, &["[--reverse] TREE"]),
        ("ompi-patches/apply --nonesuch", 2, &[]),
        ("ompi-patches/apply /nowhere", 1, &["/nowhere"]),
        ("ompi-patches/apply --reverse /nowhere", 1, &["/nowhere"]),
        ("scripts/demo --nonesuch", 1, &["no arguments"]),
        ("scripts/test --help", 0, parts),
        ("scripts/test -h", 0, parts),
        ("scripts/test --nonesuch", 2, &[]),
    ]);
}

#[test]
fn the_builder_of_open_mpi_has_its_options() {
    assert_each_ends(&[
        ("scripts/openmpi-5.0 --help", 0, &["[--in-tree] [TARBALL]", "/kept"]),
        ("scripts/openmpi-5.0 -h", 0, &["[--in-tree] [TARBALL]"]),
        ("scripts/openmpi-5.0 --nonesuch", 2, &[]),
        ("scripts/openmpi-5.0 /nowhere", 1, &["/nowhere"]),
        ("scripts/openmpi-5.0 --in-tree /nowhere", 1, &["/nowhere"]),
    ]);
}

#[test(slow)]
fn cmake_has_its_variables_and_targets() {
    let (build, _alone) = (tempfile::tempdir().unwrap(), alone());
    let read = |file| fs::read_to_string(build.path().join(file)).unwrap();
    let configure = |variables: &[&str]| {
        stdout_of(Command::new("cmake").args(["-S", ROOT, "-B"]).arg(build.path()).args(variables))
    };
    let openmpi = prefix().display().to_string();
    configure(&[&format!("-DOPENMPI_PREFIX={openmpi}")]);
    for line in [
        &format!("OPENMPI_PREFIX:PATH={openmpi}"),
        &format!("CMAKE_INSTALL_PREFIX:PATH={openmpi}"),
        "OPENMPI_TARBALL:FILEPATH=",
        "RSAMSH_PLUGIN_DIR:PATH=",
        "CMAKE_BUILD_TYPE:STRING=Release",
    ] {
        assert!(read("CMakeCache.txt").lines().any(|cached| cached == line), "{line}");
    }

    configure(&["-DRSAMSH_PLUGIN_DIR=/their/plugins", "-DCMAKE_INSTALL_PREFIX=/their/prefix"]);
    for text in [
        "/their/plugins/mca_btl_rsamsh.so",
        "set(CMAKE_INSTALL_PREFIX \"/their/prefix\")",
        "DESTINATION \"${CMAKE_INSTALL_PREFIX}/bin\"",
    ] {
        assert!(read("cmake_install.cmake").contains(text), "{text}");
    }
    let mut targets = Command::new("cmake");
    targets.arg("--build").arg(build.path()).args(["--target", "help"]);
    assert_ends(&mut targets, 0, &[" install\n", " uninstall\n", " package\n"]);
}
