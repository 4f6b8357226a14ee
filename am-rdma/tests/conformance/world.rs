//! Runs a scenario on several ranks. The ranks synchronise through files, so as not to depend on the library under
//! test.

use std::fmt::{Debug, Display};
use std::path::{Path, PathBuf};
use std::process::{Command, Stdio};
use std::str::FromStr;
use std::time::{Duration, Instant};
use std::{env, fs, thread};

use am_rdma::{
    Access, AddressVector, Buffer, Completion, Context, Endpoint, Error, InProcess, Key, Operation,
    Peer, Region,
};
use engine::Pipes;

use super::refusing::Refusing;
use super::standin;
use crate::transport::{SharedMemory, Wiring};

/// The timeout of a wait that should succeed. It is long enough for a loaded or emulated machine.
pub const PATIENCE: Duration = Duration::from_secs(120);
/// The timeout of a wait that is meant to time out.
pub const MOMENT: Duration = Duration::from_millis(30);

const RANK: &str = "CONFORMANCE_RANK";
const FOLDER: &str = "CONFORMANCE_FOLDER";
/// This variable replaces the seed of the refusals and of the scenarios' random choices.
const SEED: &str = "CONFORMANCE_SEED";
/// This variable names the emulator that runs the test programs, where they are built for another processor.
const EMULATOR: &str = "CONFORMANCE_EMULATOR";

#[derive(Clone, Copy, Debug, PartialEq)]
pub enum Over {
    InProcess,
    SharedMemory,
    /// The ranks talk over the SCIF stand-in, each as a SCIF node of its own.
    Scif,
}

#[derive(Clone, Copy)]
pub struct Shape {
    pub ranks: usize,
    pub contexts: usize,
    pub queue_size: usize,
    pub refused_percent: u32,
    pub settings: &'static [(&'static str, &'static str)],
}

impl Shape {
    pub const PAIR: Self =
        Self { ranks: 2, contexts: 1, queue_size: 200, refused_percent: 30, settings: &[] };
    /// A pair whose long writes go by single copy, wherever the transport has that.
    pub const DIRECT: Self =
        Self { settings: &[("overlap_max", "0"), ("single_copy_chunk", "64k")], ..Self::PAIR };
    /// A pair with tiny rings and chunks, so that every lane is nearly always full.
    pub const NARROW: Self = Self {
        settings: &[
            ("single_copy", "off"),
            ("ring_slots", "2"),
            ("chunk_size", "1000"),
            ("bulk_quota", "1k"),
        ],
        ..Self::PAIR
    };

    pub fn run(self, over: Over, test: &str, scenario: fn(&mut Rank)) {
        let play = |index, folder: &Path| {
            let mut rank = Rank::new(self, over, index, folder);
            scenario(&mut rank);
            rank.meet();
        };
        if let (Ok(index), Ok(folder)) = (env::var(RANK), env::var(FOLDER)) {
            return play(index.parse().unwrap(), folder.as_ref());
        }
        let folder = tempfile::tempdir().unwrap();
        let folder = folder.path();
        if over == Over::Scif {
            standin::install(folder);
        }
        thread::scope(|scope| {
            for index in 0..self.ranks {
                scope.spawn(move || {
                    let _alarm = Alarm(folder);
                    match over {
                        Over::InProcess => play(index, folder),
                        _ => run_process(test, index, folder),
                    }
                });
            }
        });
    }
}

/// The command for a program that was compiled for the same processor as this one.
pub fn command_for(program: &Path) -> Command {
    let Some(emulator) = env::var_os(EMULATOR) else { return Command::new(program) };
    let mut command = Command::new(emulator);
    command.arg(program);
    command
}

fn run_process(test: &str, index: usize, folder: &Path) {
    let output = command_for(&env::current_exe().unwrap())
        .args(["--exact", test.split_once("::").unwrap().1, "--nocapture"])
        .envs([(RANK, index.to_string().as_ref()), (FOLDER, folder.as_os_str())])
        .envs([
            (standin::NODE, index.to_string().as_ref()),
            ("LD_LIBRARY_PATH", folder.as_os_str()),
        ])
        .stdin(Stdio::null())
        .output()
        .unwrap();
    let passed = String::from_utf8_lossy(&output.stdout).contains(" 1 passed");
    let has_quit = output.status.success() && folder.join(format!("quit-{index}")).exists();
    assert!(
        passed || has_quit,
        "rank {index}: {}\n{}",
        output.status,
        String::from_utf8_lossy(&output.stderr)
    );
}

/// Writes the file `failed` if its thread panics, so that the other ranks stop waiting.
struct Alarm<'a>(&'a Path);

impl Drop for Alarm<'_> {
    fn drop(&mut self) {
        if thread::panicking() {
            fs::write(self.0.join("failed"), "").unwrap();
        }
    }
}

/// One participant in a scenario. Its `vector` is a table of all ranks, so rank `n` is `Peer(n)`.
pub struct Rank {
    pub index: usize,
    pub shape: Shape,
    pub over: Over,
    pub vector: AddressVector,
    pub endpoint: Endpoint,
    pub contexts: Vec<Context>,
    /// A generator that has the same seed on every rank, so that all make the same choices.
    pub random: fastrand::Rng,
    pub folder: PathBuf,
    meetings: usize,
    regions: Vec<Region>,
}

fn open(shape: Shape, over: Over, vector: &AddressVector, seed: u64) -> (Endpoint, Vec<Context>) {
    let builder = Endpoint::builder(vector).contexts(shape.contexts).queue_size(shape.queue_size);
    let builder = shape
        .settings
        .iter()
        .fold(builder, |builder, (name, value)| builder.set(name, value).unwrap());
    let builder =
        builder.set("transport", if over == Over::Scif { "scif" } else { "shm" }).unwrap();
    let (percent, mut seeds) = (shape.refused_percent, fastrand::Rng::with_seed(seed));
    let opened = match over {
        Over::InProcess => {
            builder.open_over(|| Ok(Refusing::new(InProcess::new(), percent, seeds.u64(..))))
        }
        _ => builder.assemble(|settings| {
            let Wiring { transport, requests, replies, largest_payload, settings } =
                SharedMemory::wire_up(settings)?;
            let [requests, replies] = [requests, replies].map(|Pipes { outlet, inlet }| Pipes {
                outlet: Refusing::new(outlet, percent, seeds.u64(..)),
                inlet,
            });
            Ok(Wiring { transport, requests, replies, largest_payload, settings })
        }),
    };
    opened.unwrap()
}

impl Rank {
    fn new(shape: Shape, over: Over, index: usize, folder: &Path) -> Self {
        let seed = env::var(SEED).map_or(1, |seed| seed.parse().unwrap());
        let vector = AddressVector::table();
        let (endpoint, contexts) = open(shape, over, &vector, seed * 100 + index as u64);
        let (random, folder) = (fastrand::Rng::with_seed(seed), folder.to_owned());
        let mut rank = Self {
            index,
            shape,
            over,
            vector,
            endpoint,
            contexts,
            random,
            folder,
            meetings: 0,
            regions: Vec::new(),
        };
        let addresses = rank.gather(rank.endpoint.address().clone());
        assert!(
            rank.vector
                .insert_all(addresses)
                .into_iter()
                .eq((0..shape.ranks as u64).map(|at| Ok(Peer(at))))
        );
        rank
    }

    /// Opens another endpoint with this rank's shape and transport.
    pub fn open(&self, vector: &AddressVector) -> (Endpoint, Vec<Context>) {
        open(self.shape, self.over, vector, 0)
    }

    pub fn own(&self) -> Peer {
        Peer(self.index as u64)
    }

    pub fn next(&self) -> Peer {
        Peer(((self.index + 1) % self.shape.ranks) as u64)
    }

    pub fn context(&mut self) -> &mut Context {
        &mut self.contexts[0]
    }

    /// Publishes `value`, and returns the values of all ranks that have not quit. The contexts serve their peers
    /// meanwhile.
    pub fn gather<T: Display + FromStr<Err: Debug>>(&mut self, value: T) -> Vec<T> {
        self.meetings += 1;
        let (folder, began) = (self.folder.clone(), Instant::now());
        let (meeting, ranks) = (self.meetings, self.shape.ranks);
        let file = |index| folder.join(format!("{meeting}-{index}"));
        let draft = file(self.index).with_extension("draft");
        fs::write(&draft, value.to_string()).unwrap();
        fs::rename(draft, file(self.index)).unwrap();
        let mut read = |index| loop {
            if let Ok(text) = fs::read_to_string(file(index)) {
                return Some(text.parse().unwrap());
            }
            if folder.join(format!("quit-{index}")).exists() && !file(index).exists() {
                return None;
            }
            assert!(
                !folder.join("failed").exists() && began.elapsed() < PATIENCE,
                "rank {index} never came"
            );
            while (0..20).flat_map(|_| self.serve()).count() > 0 {}
            thread::yield_now();
        };
        (0..ranks).filter_map(&mut read).collect()
    }

    fn serve(&mut self) -> Option<()> {
        self.contexts.iter_mut().filter_map(|context| context.progress().then_some(())).last()
    }

    pub fn meet(&mut self) {
        self.gather(0);
    }

    /// A barrier during which this rank's contexts make no progress.
    pub fn meet_idly(&mut self) {
        let contexts = std::mem::take(&mut self.contexts);
        self.meet();
        self.contexts = contexts;
    }

    /// Ends this rank as if it had died. A process exits at once, but a thread can only drop its contexts.
    pub fn quit(&mut self) {
        fs::write(self.folder.join(format!("quit-{}", self.index)), "").unwrap();
        match self.over {
            Over::InProcess => self.contexts.clear(),
            _ => std::process::exit(0),
        }
    }

    /// Registers `buffer` until the scenario ends, and returns every rank's key. All ranks must call it.
    pub fn share(&mut self, buffer: &Buffer, access: Access) -> Vec<Key> {
        let (region, keys) = self.share_for_now(buffer, access);
        self.regions.push(region);
        keys
    }

    pub fn share_for_now(&mut self, buffer: &Buffer, access: Access) -> (Region, Vec<Key>) {
        let region = self.endpoint.register(buffer, access);
        let keys = self.gather(region.key().to_bits());
        (region, keys.into_iter().map(Key::from_bits).collect())
    }

    /// Posts `operation`, flushing while the queue is full. The earlier operations must be quiet, or that frees
    /// nothing.
    pub fn post(&mut self, to: Peer, operation: &Operation) {
        post(self.context(), to, operation);
    }

    /// Posts one operation, and waits for its completion.
    pub fn complete(&mut self, to: Peer, operation: Operation) -> Completion {
        self.context().post(to, &operation).unwrap();
        self.context().wait(PATIENCE).unwrap()
    }

    /// Posts one read, write or atomic, and waits for its outcome.
    pub fn run(&mut self, to: Peer, operation: Operation) -> Result<(), Error> {
        self.context().post(to, &operation.tag(77))?;
        match self.context().wait(PATIENCE).unwrap() {
            Completion::Done { tag: 77 } => Ok(()),
            Completion::Failed { tag: 77, error } => Err(error),
            other => panic!("{other:?}"),
        }
    }

    /// Waits for all operations, and returns the queue's entries.
    pub fn drain(&mut self) -> Vec<Completion> {
        self.context().flush(PATIENCE).unwrap();
        std::iter::from_fn(|| self.context().take_completion()).collect()
    }
}

pub fn post(context: &mut Context, to: Peer, operation: &Operation) {
    while let Err(error) = context.post(to, operation) {
        assert_eq!(error, Error::Busy);
        context.flush(PATIENCE).unwrap();
        assert_eq!(context.take_completion(), None);
    }
}

pub fn noise(seed: usize, len: usize) -> Vec<u8> {
    let mut bytes = vec![0; len];
    fastrand::Rng::with_seed(seed as u64).fill(&mut bytes);
    bytes
}
