//! Tests the profile against what `programs/profiled.c` knows it has done, and `rsamsh report`.

use std::collections::BTreeSet;
use std::fs;
use std::os::unix::fs::PermissionsExt;
use std::path::Path;
use std::process::Output;

use serde_json::Value;

use crate::command::rsamsh;
use crate::hosts::across;
use crate::job::Job;
use crate::outcome::Outcome;

fn read(job: &Job, file: &str) -> Value {
    serde_json::from_slice(&fs::read(job.folder.path().join(file)).unwrap()).unwrap()
}

fn items<'a>(value: &'a Value, key: &str) -> impl Iterator<Item = &'a Value> {
    value[key].as_array().unwrap().iter()
}

fn call<'a>(rank: &'a Value, name: &str) -> &'a Value {
    items(rank, "calls").find(|call| call["name"] == name).unwrap()
}

fn run(job: Job) -> (Job, Outcome, Value) {
    let job = job.set("profile", "1");
    let outcome = job.run();
    assert!(outcome.succeeded);
    let profile = read(&job, "rsamsh-profile.json");
    assert_eq!(items(&profile, "ranks").count(), job.ranks);
    (job, outcome, profile)
}

/// The figures of `rank`, as the lines that the program writes.
fn lines_of(rank: &Value) -> BTreeSet<String> {
    let line = |word: &str, item: &Value, keys: &[&str]| {
        keys.iter()
            .fold(word.to_owned(), |line, key| format!("{line} {}", item[key]))
            .replace('"', "")
    };
    let calls = items(rank, "calls").filter(|call| !call["count"].is_null());
    let calls =
        calls.map(|it| line("call", it, &["name", "count", "bytes_sent", "bytes_received"]));
    let pairs =
        items(rank, "pairs").map(|it| line("pair", it, &["rank", "bytes_sent", "bytes_fetched"]));
    calls.chain(pairs).collect()
}

/// Compares the lines for which `is_compared` holds.
fn assert_counts_equal(job: &Job, profile: &Value, is_compared: impl Fn(&str) -> bool) {
    for rank in items(profile, "ranks") {
        let made = fs::read_to_string(job.folder.path().join(format!("made.{}", rank["rank"])));
        let made = BTreeSet::from_iter(made.unwrap().lines().map(String::from));
        let is_empty_pair = |line: &str| line.starts_with("pair") && line.ends_with(" 0 0");
        let profiled = lines_of(rank);
        let mut differing = Vec::from_iter(made.symmetric_difference(&profiled));
        differing.retain(|line| is_compared(line) && !is_empty_pair(line));
        assert!(differing.is_empty(), "rank {}: {differing:#?}", rank["rank"]);
    }
}

fn is_of_messages(line: &str) -> bool {
    ["MPI_Send ", "Isend ", "Issend ", "Recv ", "recv ", "Waitall "]
        .iter()
        .any(|name| line.contains(name))
}

#[test]
fn counts_and_bytes_equal_those_that_the_program_made() {
    for ranks in [2, 5] {
        let (job, outcome, profile) = run(Job::new("programs/profiled").ranks(ranks));
        outcome.shows(&[("pml_sends", 40), ("collectives", 100), ("puts", 30)]);
        assert_counts_equal(&job, &profile, |_| true);
        let sizes = items(call(&profile["ranks"][0], "MPI_Send"), "sizes");
        assert!(
            sizes
                .map(|it| [&it["up_to"], &it["count"]])
                .eq([0, 8, 8192, 1 << 20].map(|len| [len, 1]))
        );
        assert!(items(&profile, "ranks").all(|rank| items(rank, "left").count() == 0));
        assert_eq!(outcome.stderr.matches("  over all ranks  ").count(), 1);
        let file = job.folder.path().join("rsamsh-profile.json");
        assert_eq!(fs::metadata(file).unwrap().permissions().mode() & 0o777, 0o600);
    }
}

#[test]
fn what_open_mpi_carries_is_counted_and_explained() {
    let (job, outcome, profile) = run(Job::new("programs/profiled").through_btl());
    assert_eq!(outcome.total("pml_sends"), 0);
    assert_counts_equal(&job, &profile, is_of_messages);
    for what in ["messages", "windows"] {
        assert!(items(&profile["ranks"][0], "left").any(|left| left["what"] == what));
    }
    assert!(outcome.stderr.contains("the parameter osc leaves rsamsh out"));
}

#[test]
fn messages_to_another_host_are_counted_and_explained() {
    needs!(HOSTS, WIDE_WINDOWS);
    let (job, _, profile) = run(across(Job::new("programs/profiled").ranks(4), 2));
    assert_counts_equal(&job, &profile, |line| {
        is_of_messages(line) || line.contains("MPI_Gather ")
    });
    let is_remote = |left: &Value| left["why"] == "their receivers are on other hosts";
    assert!(items(&profile["ranks"][1], "left").any(is_remote));
}

/// The bounds only tell the waiting rank from the late one, however slow the machine is.
#[test(slow)]
fn the_time_for_a_late_peer_counts_as_waiting() {
    let (_, _, profile) = run(Job::new("programs/hangs").argument("slow"));
    let [early, late] = [0, 1].map(|rank| call(&profile["ranks"][rank], "MPI_Barrier"));
    let seconds = |call: &Value, key| call[key].as_f64().unwrap();
    assert!(seconds(early, "waiting_seconds") > 4.0 && seconds(late, "seconds") < 4.0);
    assert!(seconds(early, "waiting_seconds") <= seconds(early, "seconds"));
}

#[test]
fn a_file_that_cannot_be_written_loses_nothing() {
    let mut job = Job::new("programs/profiled").set("profile", "/nowhere/out.json");
    job.options.extend(["-x", "TMPDIR=."].map(String::from));
    let outcome = job.run();
    assert!(
        outcome.succeeded
            && outcome.stderr.matches("cannot write \"/nowhere/out.json\"").count() == 2
    );
    let other =
        outcome.stderr.split_once("the figures are in \"").unwrap().1.split_once('"').unwrap().0;
    assert_eq!(read(&job, other)["size"], 3);
}

pub fn report(folder: &Path, file: &str) -> Output {
    rsamsh("report --output page.html").arg(file).current_dir(folder).output().unwrap()
}

#[test]
fn the_page_stands_alone_and_names_stay_text() {
    let attack = "</title><script>\"\x1b[2J";
    let (job, outcome, profile) = run(Job::new("programs/profiled").argument(attack));
    assert!(profile["command"][1] == attack && !outcome.stderr.contains('\x1b'));
    assert!(report(job.folder.path(), "rsamsh-profile.json").status.success());
    let page = fs::read_to_string(job.folder.path().join("page.html")).unwrap();
    assert!(page.contains("&lt;/title&gt;&lt;script&gt;") && page.contains("MPI_Allreduce"));
    assert_eq!(
        ["<script", "\x1b", "href=", "src=", "url("].iter().find(|it| page.contains(**it)),
        None
    );
}

#[test]
fn a_bad_file_gets_a_clear_error_and_no_page() {
    let (folder, whole) = (tempfile::tempdir().unwrap(), include_str!("released/profile-1.json"));
    for (content, words) in [
        ("", "is empty or cut off"),
        (&whole[..whole.len() / 2], "is empty or cut off"),
        ("{\"rows\": []}", "is no profile of rsamsh's"),
        ("\x7fELF", "is no profile of rsamsh's"),
        (&whole.replace("\"version\":1", "\"version\":99"), "has format version 99"),
        (&whole.replace("\"size\":2", "\"size\":1"), "is damaged (it names rank 1 in a job of 1)"),
    ] {
        fs::write(folder.path().join("bad.json"), content).unwrap();
        let output = report(folder.path(), "bad.json");
        let stderr = String::from_utf8_lossy(&output.stderr);
        assert!(
            !output.status.success() && stderr.contains("bad.json") && stderr.contains(words),
            "{stderr}"
        );
        assert_eq!(fs::read_dir(&folder).unwrap().count(), 1);
    }
}
