//! A hash table that is spread over several processes, which fill it and then check each other's entries.
//!
//!     cargo run --release -p am-rdma --example hash_table [PROCESSES [KEYS_PER_PROCESS]]
//!
//! Each process holds a share of the slots, but runs no code of its own for them: an insert claims a slot by
//! compare-and-swap and then writes the value, and a look-up reads slots. A launcher starts the processes, and
//! publishes their addresses in a named address vector.

use std::error::Error;
use std::io::{BufRead, BufReader, Write};
use std::process::{self, Command, ExitCode, Stdio};
use std::time::{Duration, Instant};
use std::{env, io};

use am_rdma::{
    Access, Address, AddressVector, Buffer, Completion, Context, Counter, Datatype, Endpoint, Key,
    Op, Operation, Peer, Remote, Rights,
};

type Result<T = ()> = std::result::Result<T, Box<dyn Error>>;

const USAGE: &str = "usage: hash_table [PROCESSES (1 to 256) [KEYS_PER_PROCESS (1 to 100000000)]]";
const TIMEOUT: Duration = Duration::from_secs(120);
/// The bytes of one slot: a 64-bit key, which is 0 while the slot is free, and a 64-bit value.
const SLOT: usize = 16;
/// How many keys are inserted or looked up at once. A batch must fit the completion queue.
const BATCH: usize = 256;

fn hash(key: u64) -> u64 {
    let mixed = key.wrapping_mul(0x9e37_79b9_7f4a_7c15);
    (mixed ^ mixed >> 32).wrapping_mul(0xd6e8_feb8_6659_fd93) >> 16
}

fn value_of(key: u64) -> u64 {
    !key.wrapping_mul(key)
}

struct Table {
    context: Context,
    /// For each process, the keys of its two regions: the slots, and the empty region that barriers write to.
    shares: Vec<[Key; 2]>,
    slots_per_share: u64,
    /// Counts the processes that have come to a barrier.
    arrivals: Counter,
    barriers: u64,
}

impl Table {
    /// The owner and the location of byte `offset` in the slot that `key` tries after `probes` occupied slots.
    fn slot(&self, key: u64, probes: u64, offset: u64) -> (Peer, Remote) {
        let slot = (hash(key) + probes) % (self.slots_per_share * self.shares.len() as u64);
        let (owner, index) = (slot / self.slots_per_share, slot % self.slots_per_share);
        (Peer(owner), Remote::new(self.shares[owner as usize][0], index * SLOT as u64 + offset))
    }

    /// Waits for all operations. They are quiet, so the queue holds only failures.
    fn flush(&mut self) -> Result {
        self.context.flush(TIMEOUT)?;
        match self.context.take_completion() {
            Some(Completion::Failed { error, .. }) => Err(error.into()),
            _ => Ok(()),
        }
    }

    fn insert(&mut self, keys: &[u64]) -> Result {
        let (found, mut left) = (Buffer::zeroed(8 * keys.len()), keys.to_vec());
        for probes in 0.. {
            for (at, &key) in left.iter().enumerate() {
                let ((owner, slot), old) =
                    (self.slot(key, probes, 0), found.slice(8 * at..8 * at + 8)?);
                let claim = Operation::compare_atomic(
                    Op::SwapIfEq,
                    Datatype::U64,
                    [key],
                    [0_u64],
                    old,
                    slot,
                );
                self.context.post(owner, &claim.quiet())?;
            }
            self.flush()?;
            for (key, old) in std::mem::take(&mut left).into_iter().zip(found.to_vec::<u64>()) {
                if old == 0 {
                    let (owner, value) = self.slot(key, probes, 8);
                    self.context.post(owner, &Operation::inject(&[value_of(key)], value))?;
                } else {
                    left.push(key);
                }
            }
            if left.is_empty() {
                break;
            }
        }
        self.flush()
    }

    /// Returns each of `keys` that is in the table, with its value.
    fn look_up(&mut self, keys: &[u64]) -> Result<Vec<(u64, u64)>> {
        let (slots, mut left, mut entries) =
            (Buffer::zeroed(SLOT * keys.len()), keys.to_vec(), Vec::new());
        for probes in 0.. {
            for (at, &key) in left.iter().enumerate() {
                let ((owner, slot), copy) =
                    (self.slot(key, probes, 0), slots.slice(SLOT * at..SLOT * (at + 1))?);
                self.context.post(owner, &Operation::read(copy, slot).quiet())?;
            }
            self.flush()?;
            for (key, slot) in
                std::mem::take(&mut left).into_iter().zip(slots.to_vec::<u64>().chunks(2))
            {
                match slot[0] {
                    0 => {}
                    held if held == key => entries.push((key, slot[1])),
                    _ => left.push(key),
                }
            }
            if left.is_empty() {
                break;
            }
        }
        Ok(entries)
    }

    /// Waits until all processes have reached the barrier, and serves their operations meanwhile.
    fn barrier(&mut self) -> Result {
        for (owner, [_, barrier]) in (0..).zip(&self.shares) {
            self.context
                .post(Peer(owner), &Operation::inject::<u8>(&[], Remote::new(*barrier, 0)))?;
        }
        self.barriers += 1;
        self.context.wait_for(&self.arrivals, self.barriers * self.shares.len() as u64, TIMEOUT)?;
        self.flush()
    }
}

/// The main function of a worker process. It sends the launcher its address and region keys, and gets everyone's keys
/// back.
fn work(name: &str, rank: u64, processes: u64, keys_each: u64) -> Result {
    let (endpoint, context) = Endpoint::open(&AddressVector::open_named(name)?)?;
    let (slots_per_share, arrivals) = (2 * keys_each, Counter::new());
    let slots = endpoint
        .register(&Buffer::zeroed(SLOT * slots_per_share as usize), Access::new(Rights::ReadWrite));
    let barrier =
        endpoint.register(&Buffer::zeroed(0), Access::new(Rights::Write).count_writes(&arrivals));
    println!("{} {} {}", endpoint.address(), slots.key().to_bits(), barrier.key().to_bits());
    let line = io::stdin().lines().next().ok_or("the launcher has gone")??;
    let all: Vec<u64> =
        line.split_whitespace().map(str::parse).collect::<std::result::Result<_, _>>()?;
    let shares = all.chunks(2).map(|pair| [pair[0], pair[1]].map(Key::from_bits)).collect();
    let mut table = Table { context, shares, slots_per_share, arrivals, barriers: 0 };

    let keys_of = |rank: u64| (1..=keys_each).map(|key| rank * keys_each + key).collect::<Vec<_>>();
    keys_of(rank).chunks(BATCH).try_for_each(|batch| table.insert(batch))?;
    table.barrier()?;
    for batch in keys_of((rank + 1) % processes).chunks(BATCH) {
        let entries = table.look_up(batch)?;
        if entries.len() != batch.len()
            || entries.iter().any(|(key, value)| *value != value_of(*key))
        {
            return Err("an entry is missing or wrong".into());
        }
    }
    if !table.look_up(&[processes * keys_each + 1])?.is_empty() {
        return Err("it found a key that nobody inserted".into());
    }
    table.barrier()?;
    Ok(table.context.close(TIMEOUT)?)
}

fn launch(processes: u64, keys_each: u64) -> Result {
    let (name, began) = (format!("hash-table-{}", process::id()), Instant::now());
    let vector = AddressVector::create_named(&name)?;
    let (mut workers, mut all_keys) = (Vec::new(), String::new());
    for rank in 0..processes {
        let mut worker = Command::new(env::current_exe()?)
            .args([processes.to_string(), keys_each.to_string(), name.clone(), rank.to_string()])
            .stdin(Stdio::piped())
            .stdout(Stdio::piped())
            .spawn()?;
        let mut line = String::new();
        BufReader::new(worker.stdout.take().ok_or("no pipe")?).read_line(&mut line)?;
        let (address, keys) = line.split_once(' ').ok_or("a process failed to start")?;
        vector.insert(address.parse::<Address>()?)?;
        all_keys += &keys.replace('\n', " ");
        workers.push(worker);
    }
    for worker in &mut workers {
        writeln!(worker.stdin.take().ok_or("no pipe")?, "{all_keys}")?;
    }
    let statuses =
        workers.iter_mut().map(|worker| worker.wait()).collect::<io::Result<Vec<_>>>()?;
    if !statuses.iter().all(|status| status.success()) {
        return Err("a process failed".into());
    }
    println!(
        "{processes} processes inserted and verified {} keys in {:.2?}",
        processes * keys_each,
        began.elapsed()
    );
    Ok(())
}

fn run() -> Result {
    let arguments: Vec<String> = env::args().skip(1).collect();
    let number = |at: usize, default: u64, most: u64| match arguments.get(at) {
        Some(text) => text.parse().ok().filter(|number| (1..=most).contains(number)).ok_or(USAGE),
        None => Ok(default),
    };
    let (processes, keys_each) = (number(0, 4, 256)?, number(1, 100_000, 100_000_000)?);
    match &arguments[..] {
        [_, _, name, rank] => work(name, rank.parse()?, processes, keys_each),
        [] | [_] | [_, _] => launch(processes, keys_each),
        _ => Err(USAGE.into()),
    }
}

fn main() -> ExitCode {
    run()
        .inspect_err(|error| eprintln!("hash_table: {error}"))
        .map_or(ExitCode::FAILURE, |()| ExitCode::SUCCESS)
}
