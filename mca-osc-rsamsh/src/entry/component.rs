//! The component, and how its members agree to make a window.

use std::ffi::{c_int, c_void};
use std::sync::{Arc, OnceLock};

use config::{Counter, Diagnosis};
use opal::communicator::{Communicator, Side};
use opal::output::{diagnose, explain};
use opal::process::{Name, Proc};
use opal::window::{Finalizing, Win};
use opal::{component, obstacle};
use opal_sys::*;
use runtime::{COUNTS, Handle, Runtime};
use shm::PeerId;

use super::module;
use super::state::{Module, OSC, Osc};
use crate::shipping::Shipping;
use crate::window::{Blocks, Card, Flavor, Window};

/// Above all stock components.
const PRIORITY: c_int = 110;

#[unsafe(no_mangle)]
#[allow(non_upper_case_globals)]
pub static mut mca_osc_rsamsh_component: ompi_osc_base_component_t = ompi_osc_base_component_t {
    osc_version: mca_base_component_t {
        mca_open_component: Some(component::open),
        ..component::header("ompi", "osc", [3, 0])
    },
    osc_data: mca_base_component_data_t { param_field: 0, reserved: [0; _] },
    osc_init: Some(init),
    osc_query: Some(query),
    osc_select: Some(select),
    osc_finalize: Some(finalize),
};

/// Comes once the PML and the BTLs have started.
extern "C" fn init(_: bool, _: bool) -> c_int {
    // SAFETY: Open MPI is starting, nothing is published, and `finalize` drops the handle.
    let Some(runtime) = (unsafe { Handle::join() }) else { return OPAL_SUCCESS };
    match obstacle::check_windows() {
        Ok(()) => {
            let done = |number, has_succeeded| {
                _ = OSC.get().map(|osc| osc.shipping.note_done(number, has_succeeded))
            };
            OSC.set(Arc::new(Osc {
                shipping: Shipping::new(&runtime, done),
                finalizing: OnceLock::new(),
                runtime,
            }));
            explain("serves the windows of its host through its own osc");
        }
        Err(why) => explain(format_args!("goes without its own osc: {}", diagnose(&why))),
    }
    OPAL_SUCCESS
}

extern "C" fn finalize() -> c_int {
    // SAFETY: no other call is under way, and no window is left.
    drop(unsafe { OSC.take() });
    OPAL_SUCCESS
}

/// A shared window is loads and stores already, and must be one segment.
fn flavor_of(flavor: c_int) -> Option<Flavor> {
    match flavor {
        RSAMSH_FLAVOR_CREATE => Some(Flavor::Create),
        RSAMSH_FLAVOR_ALLOCATE => Some(Flavor::Allocate),
        RSAMSH_FLAVOR_DYNAMIC => Some(Flavor::Dynamic),
        _ => None,
    }
}

/// The members, if they all share memory. Then each of them finds that, and else none does.
fn members(runtime: &Runtime, communicator: Communicator) -> Option<Vec<(Name, PeerId)>> {
    communicator
        .members(Side::Local)
        .map(|name| Some((name, runtime.neighbour(Proc::named(name)?)?.id)))
        .collect()
}

/// Nothing compares the ranks' answers, so this rests only on what they all know alike.
unsafe extern "C" fn query(
    _: *mut ompi_win_t,
    _: *mut *mut c_void,
    _size: usize,
    _unit: c_int,
    communicator: *mut ompi_communicator_t,
    _: *mut opal_info_t,
    flavor: c_int,
) -> c_int {
    // SAFETY: it is Open MPI's argument.
    let communicator = unsafe { Communicator::from_raw(communicator) };
    let osc = OSC.get().filter(|_| flavor_of(flavor).is_some());
    osc.and_then(|osc| members(&osc.runtime, communicator)).map_or(-1, |_| PRIORITY)
}

/// If any member lacks the memory, all leave the window to another component.
unsafe extern "C" fn select(
    win: *mut ompi_win_t,
    base: *mut *mut c_void,
    size: usize,
    unit: c_int,
    raw_communicator: *mut ompi_communicator_t,
    info: *mut opal_info_t,
    raw_flavor: c_int,
    model: *mut c_int,
) -> c_int {
    const ASKED: &str = "the query has said yes";
    let (Osc { runtime, shipping, finalizing }, flavor) =
        (OSC.get().expect(ASKED), flavor_of(raw_flavor).expect(ASKED));
    // SAFETY: these are Open MPI's arguments, and it has started.
    let (communicator, alignment) = unsafe {
        finalizing.get_or_init(|| Finalizing::watch());
        (
            Communicator::from_raw(raw_communicator),
            (flavor == Flavor::Allocate).then(|| rsamsh_minimum_alignment(info)),
        )
    };
    let members = members(runtime, communicator).expect(ASKED);
    let blocks =
        Blocks::allocate(runtime, members.len(), alignment.map(|alignment| [size, alignment]));
    let blocks = blocks
        .inspect_err(|why| {
            explain(format_args!(
                "leaves a window to another osc: {}",
                diagnose(&Diagnosis::from(why))
            ))
        })
        .ok();
    let card = blocks.as_ref().map_or(Card::default(), |Blocks { control, memory }| {
        // SAFETY: a created window has a base.
        let given = (flavor == Flavor::Create).then(|| unsafe { base.read() }.cast_const().cast());
        let start = memory.as_ref().map(|block| block.address(0)).or(given);
        let [control, base] = [Some(control.address(0)), start]
            .map(|at| at.map_or(0, |at| at.expose_provenance() as u64));
        Card { control, base, size, unit: unit as isize }
    });
    match (communicator.allgather(&card), blocks) {
        (Ok(cards), Some(blocks)) if cards.iter().all(|card| card.control != 0) => {
            let allocated = blocks.memory.as_ref().map(|block| block.address(0).cast_mut().cast());
            let window =
                Window::new((runtime, shipping), flavor, blocks, members.into_iter().zip(cards));
            // SAFETY: these are Open MPI's arguments, and an allocated window has a place for its base.
            unsafe {
                let win = Win::from_raw(win);
                win.module().write(
                    Box::into_raw(Box::new(Module { entries: module::ENTRIES, window })).cast(),
                );
                win.subscribe();
                allocated.inspect(|start| base.write(*start));
                model.write(RSAMSH_WIN_UNIFIED);
            }
            COUNTS.add(Counter::Windows, 1);
            OPAL_SUCCESS
        }
        (outcome, blocks) => {
            blocks.inspect(|blocks| blocks.free(runtime));
            // SAFETY: these are Open MPI's arguments, untouched.
            outcome.err().unwrap_or_else(|| unsafe {
                rsamsh_select_other(
                    win,
                    base,
                    size,
                    unit,
                    raw_communicator,
                    info,
                    raw_flavor,
                    model,
                )
            })
        }
    }
}
