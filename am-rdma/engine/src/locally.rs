//! The short cut for an operation whose origin is its own target, which needs no message and completes at once.

use policy::tuning;
use shm::{PeerId, Sink, Source};

use crate::fault::Fault;
use crate::host::{Host, apply_to_run};
use crate::place::Rights;
use crate::task::{Kind, Request, Task};

/// Runs `task` on `host`, as if it had come from [`PeerId::OWN`]. The bytes pass through the two scratch vectors, in
/// steps of `LOCAL_STEP`, so that the task's buffer and the host's are never locked together.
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
    loop {
        let end =
            if matches!(kind, Kind::Call(_)) { len } else { len.min(done + tuning::LOCAL_STEP) };
        let run = task.run(done..end);
        input.clear();
        task.input(done..done + run.len(), output, |bytes| bytes.append_to(input));
        output.clear();
        let given = Source::from(input.as_slice());
        match kind {
            Kind::Put | Kind::Get => apply_to_run(host, kind, whole, run, [given; 2], output)?,
            Kind::Vector(action) => {
                apply_to_run(host, kind, whole, run, action.split(given), output)?
            }
            Kind::Word(word) => {
                let old = host.write(whole, 0..len, kind.rights(), |sink| word.apply(sink))??;
                word.with_bytes(old, |bytes| bytes.append_to(output));
            }
            Kind::Call(handler) => {
                host.call(PeerId::OWN, handler, given, output)?;
                store(task, 0, output.as_slice().into());
                return Ok(());
            }
        }
        if kind.rights() != Rights::Write {
            store(task, done, output.as_slice().into());
        }
        done += run.len();
        if done == len {
            break;
        }
    }
    host.finished(PeerId::OWN, whole, kind.rights(), data);
    Ok(())
}
