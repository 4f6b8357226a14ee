//! The short cut for an operation whose origin is its own target: no message, and no waiting.

use shm::{PeerId, Sink, Source};

use crate::fault::Fault;
use crate::host::Host;
use crate::place::Rights;
use crate::task::{Kind, Request, Task};

/// How much moves at a time. It passes through `scratch`, in the cache, so that the caller's bytes
/// and the region's are never held at once: they may be the same.
const STEP: usize = 16 * 1024;

/// Runs `task` on `host`, as if it had come from [`PeerId::OWN`].
pub fn run_locally(
    task: &mut impl Task,
    host: &mut impl Host,
    [input, output]: &mut [Vec<u8>; 2],
) -> Result<(), Fault> {
    let Request { kind, whole, len, data, .. } = task.request();
    let store = |task: &mut _, offset, bytes: Source<'_>| {
        Task::output(task, offset, bytes, |mut sink: Sink<'_>, bytes| sink.put(bytes));
    };
    let mut done = 0;
    let used = loop {
        let mut run = task.run(done);
        if !matches!(kind, Kind::Call(_)) {
            run.end = run.end.min(run.start + STEP);
        }
        let step = run.len();
        input.clear();
        task.input(done..done + step, output, |bytes| bytes.append_to(input));
        output.clear();
        let given = Source::from(input.as_slice());
        let used = match kind {
            Kind::Put => {
                host.write(whole, run, Rights::Write, |mut sink| sink.put(given))?;
                Rights::Write
            }
            Kind::Get => {
                host.read(whole, run, |bytes| bytes.append_to(output))?;
                Rights::Read
            }
            Kind::Word(word) => {
                let old =
                    host.write(whole, run, word.action.rights(), |sink| word.apply(sink))??;
                word.with_bytes(old, |bytes| bytes.append_to(output));
                word.action.rights()
            }
            Kind::Vector(action) => {
                host.combine(whole, run, action, given, output)?;
                action.rights()
            }
            Kind::Call(handler) => {
                host.call(PeerId::OWN, handler, given, output)?;
                store(task, 0, output.as_slice().into());
                return Ok(());
            }
        };
        if used != Rights::Write {
            store(task, done, output.as_slice().into());
        }
        done += step;
        if done == len {
            break used;
        }
    };
    host.finished(PeerId::OWN, whole, used, data);
    Ok(())
}
