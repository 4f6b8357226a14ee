//! The component's state for the process, and the choice between rsamsh and part/persist.

use std::sync::{Arc, Mutex, Once, OnceLock};

use opal::global::Global;
use opal::output::explain;
use opal::partitioned::job;
use opal::process::{Name, Proc};
use opal_sys::{rsamsh_part_module_t as Module, rsamsh_part_poll_persist};
use runtime::Handle;

use crate::engine::Engine;
use crate::error::{Error, Result};
use crate::order::Order;

/// Set when the component wins the selection, and emptied as MPI ends.
pub static PART: Global<Part> = Global::new();

#[inline(always)]
pub fn part() -> &'static Part {
    PART.get().expect("a partitioned call reached rsamsh while its part component was not running")
}

pub struct Part {
    /// This is made by the first partitioned request, so that no other program has it polled.
    engine: OnceLock<Arc<Engine>>,
    /// This has a lock of its own, since a communicator may be destroyed from within any call of the PML.
    pub order: Mutex<Order>,
    /// The entries of part/persist, if that is open.
    pub persist: Option<Module>,
    polling_persist: Once,
    /// The first process of this job that lacks the component, once the first request has looked for one.
    outsider: OnceLock<Option<Name>>,
    pub runtime: Handle,
}

impl Part {
    pub fn new(runtime: Handle, persist: Option<Module>) -> Self {
        let (engine, order, outsider) = Default::default();
        Self { engine, order, persist, polling_persist: Once::new(), outsider, runtime }
    }

    #[inline(always)]
    pub fn engine(&self) -> &Engine {
        self.engine.get_or_init(|| {
            let engine = Arc::new(Engine::new(&self.runtime));
            self.runtime.add_client(engine.clone());
            self.runtime.join_progress();
            engine
        })
    }

    pub fn clear(&self) {
        self.engine.get().inspect(|engine| engine.clear());
    }

    /// The module of part/persist, if that must carry the transfers with `peer`. The answer rests on published facts,
    /// so `peer` gets the same one.
    ///
    /// part/persist stalls until every rank of the job has called it. So if one rank needs it, all use it.
    pub fn fallback_for(&self, peer: Name) -> Result<Option<Module>> {
        let own = Proc::own().name();
        let lacks_it = |name: &Name| {
            *name != own
                && self.runtime.facts_of(*name).is_none_or(|facts| facts.has_partitions == 0)
        };
        if peer.job() != own.job() {
            // part/persist addresses its peers by their ranks in the own job, so it cannot reach this one.
            return if lacks_it(&peer) { Err(Error::NoCommonComponent(peer.0)) } else { Ok(None) };
        }
        let Some(outsider) = *self.outsider.get_or_init(|| job().find(lacks_it)) else {
            return Ok(None);
        };
        let persist = self.persist.ok_or(Error::NoCommonComponent(outsider.0))?;
        self.polling_persist.call_once(|| {
            explain(format_args!("leaves partitions to part/persist, which {outsider} uses"));
            // SAFETY: `rsamsh_part_begin` has returned the module, so part/persist stays open until MPI ends.
            unsafe { rsamsh_part_poll_persist() };
        });
        Ok(Some(persist))
    }
}
