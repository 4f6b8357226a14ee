//! Ends the profile: the first rank gathers the figures of all, writes them, and prints the table.
#![allow(unsafe_code)]

use std::fs::{self, OpenOptions};
use std::io::{self, Write};
use std::os::unix::fs::OpenOptionsExt;
use std::path::{Path, PathBuf};

use config::{Cause, Counter, PREFIX};
use opal::collectives::message::{Message, Payload, Tag};
use opal::communicator::Communicator;
use opal::functions::Functions;
use opal::output::{diagnosed, say};
use opal::process::{self, Proc};
use profile::{Left, Profile, Rank, Tally, Totals};
use status::Process;
use zerocopy::IntoBytes;

use crate::core::Runtime;
use crate::statistics::COUNTS;

/// Sends `bytes` to `rank`, or fills them from there. Returns `None` if that fails.
fn pass(world: Communicator, rank: u32, bytes: &mut [u8], is_send: bool) -> Option<()> {
    let (rank, tag) = (rank as usize, Tag::count_for_collectives() - 1);
    // SAFETY: the rank is in the job, and `bytes` stay borrowed until the message has ended.
    let mut message = unsafe {
        let (address, count) = (bytes.as_mut_ptr().cast(), bytes.len());
        let data = Payload { address, count, datatype: opal_sys::rsamsh_byte() };
        if is_send {
            Message::send(world, rank, tag, data)
        } else {
            Message::receive(world, rank, tag, data)
        }
    };
    message.wait(world, rank);
    message.finish()?.ok().map(drop)
}

/// Only the user may read the file, since it names the program's arguments.
fn open(path: &Path) -> io::Result<fs::File> {
    OpenOptions::new().write(true).create(true).truncate(false).mode(0o600).open(path)
}

fn write(path: &Path, json: &[u8]) -> io::Result<()> {
    let mut file = open(path)?;
    // This fails for a pipe, which has nothing to cut off.
    let _ = file.set_len(0);
    file.write_all(json)
}

/// `path` with `mark` before its extension.
fn marked(path: &Path, mark: String) -> PathBuf {
    let extension = path.extension().map(|it| format!(".{}", it.display()));
    path.with_extension(mark + &extension.unwrap_or_default())
}

/// Writes `profile` to `path`, or else to the folder for temporary files, and returns the sentence that says where.
fn save(profile: &Profile, path: &Path) -> String {
    let json = profile.to_json();
    let Err(error) = write(path, &json) else {
        return format!("{path:?} has all figures, and rsamsh report makes a page of them");
    };
    let other = std::env::temp_dir().join(format!("rsamsh-profile.{}.json", Process::own().0));
    let file = OpenOptions::new().write(true).create_new(true).mode(0o600).open(&other);
    match file.and_then(|mut file| file.write_all(&json)) {
        Ok(()) => format!("cannot write {path:?}: {error}; the figures are in {other:?} instead"),
        Err(_) => format!("cannot write {path:?}: {error}; name another file in {PREFIX}profile"),
    }
}

impl Runtime {
    /// The components that this rank goes without.
    fn left_entirely(&self) -> Vec<Left> {
        let facts = self.facts();
        let components = [
            ("messages", "pml", facts.has_pml, Cause::NoPml),
            ("windows", "osc", facts.has_windows, Cause::NoOsc),
            ("collectives", "coll", facts.has_collectives.min(facts.has_pml), Cause::NoColl),
        ];
        let absent = components.into_iter().filter(|(.., has_it, _)| *has_it == 0);
        Vec::from_iter(absent.map(|(what, framework, _, cause)| {
            let why = diagnosed(cause)
                .unwrap_or_else(|| format!("the parameter {framework} leaves rsamsh out"));
            Left { what: what.to_owned(), why, count: None }
        }))
    }

    /// The profile of this rank alone.
    fn own_profile(&self, tally: &Tally) -> Profile {
        super::receives::settle_all();
        let (identity, has_pml) = (self.notes.identity(), self.facts().has_pml != 0);
        let why_left = |peer: Option<u32>| {
            has_pml.then_some(match peer {
                None => "their receivers are in another job",
                Some(rank) if !identity.on_host.has(rank) => "their receivers are on other hosts",
                Some(_) => "their receivers lack rsamsh's PML, or no other rank of the communicator is here",
            })
        };
        let name_of = |row| Functions::get().name(row).unwrap_or("other");
        let mut rank = tally.to_rank(identity.rank, name_of, why_left);
        rank.left.extend(self.left_entirely());
        rank.counters
            .extend(Counter::OF_BTL.iter().map(|it| (it.name().to_owned(), COUNTS.get(*it))));
        let command = Process::own().command().into_iter().map(|word| word.0).collect();
        Profile::new(command, identity.size, vec![rank])
    }

    /// Says at the start of a job, and not only at its end, that the profile's file cannot be written.
    pub(super) fn check_profile_file(&self) {
        if let Some(path) =
            self.settings.profile.as_ref().filter(|_| Proc::own().name().rank() == 0)
        {
            let is_new = !path.exists();
            if let Err(error) =
                open(path).and_then(|_| if is_new { fs::remove_file(path) } else { Ok(()) })
            {
                say(format_args!(
                    "cannot write {path:?}: {error}; unless that changes, the profile will go to {:?}",
                    std::env::temp_dir()
                ));
            }
        }
    }

    /// The end of the profile in `MPI_Finalize`. Only the ranks that have published that they are profiled take part.
    pub(super) fn gather_profile(&self, is_spawned: bool) {
        let own = Proc::own().name();
        let is_profiled =
            |rank| self.facts_of(own.with_rank(rank)).is_some_and(|it| it.has_profile != 0);
        // SAFETY: `MPI_COMM_WORLD` has this context id, and lives until `MPI_Finalize` goes on.
        let world = unsafe { Communicator::at(0) }.filter(|_| own.rank() == 0 || is_profiled(0));
        let (Some(world), Some(path)) = (world, &self.settings.profile) else { return };
        let Some(mut profile) = profile::stop().map(|tally| self.own_profile(tally)) else {
            return;
        };
        if own.rank() > 0 {
            let mut json = profile.to_json();
            pass(world, 0, json.len().as_mut_bytes(), true)
                .and_then(|()| pass(world, 0, &mut json, true));
            return;
        }
        let receive = |rank| -> Option<Rank> {
            let mut len = 0_usize;
            pass(world, rank, len.as_mut_bytes(), false)?;
            let mut json = vec![0; len];
            pass(world, rank, &mut json, false)?;
            Profile::from_json(&json).ok()?.ranks.pop()
        };
        profile
            .ranks
            .extend((1..process::job_size()).filter(|rank| is_profiled(*rank)).filter_map(receive));
        let path = if is_spawned { &marked(path, format!("job{}", own.job())) } else { path };
        say(format_args!("{}  {}", Totals::of(&profile), save(&profile, path)));
    }

    /// The end of a profile that was not gathered, as in a program that has only Sessions. Each rank writes its own.
    pub(crate) fn end_profile_alone(&self) {
        if let Some((path, tally)) = self.settings.profile.as_ref().zip(profile::stop()) {
            let profile = self.own_profile(tally);
            let (rank, totals) = (profile.ranks[0].rank, Totals::of(&profile));
            let saved = save(&profile, &marked(path, format!("rank{rank}")));
            say(if rank == 0 { format!("{totals}  {saved}") } else { saved });
        }
    }
}
