//! A file of each version of the profile's format, as the release that introduced it wrote it.

use std::fs;

use serde_json::Value;

use crate::profiles::report;

#[test]
fn a_profile_of_version_1_opens_whole() {
    let (folder, json) = (tempfile::tempdir().unwrap(), include_bytes!("profile-1.json"));
    let read = profile::Profile::from_json(json).unwrap().to_json();
    let [before, after] = [&json[..], &read].map(|it| serde_json::from_slice::<Value>(it).unwrap());
    assert_eq!(before, after);

    fs::write(folder.path().join("old.json"), json).unwrap();
    assert!(report(folder.path(), "old.json").status.success());
    assert!(fs::read_to_string(folder.path().join("page.html")).unwrap().contains("MPI_Allreduce"));
}
