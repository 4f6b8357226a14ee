//! The entry points of the emulation. They implement `btl_base_am_rdma.h` in place of Open MPI's own
//! `btl_base_am_rdma.c`.

use std::ffi::{CStr, c_int, c_void};
use std::ptr::{self, null_mut};
use std::sync::{Arc, Mutex};

use config::{Counter, Parameter, Settings};
use engine::{AddressSpace, Trusted, Work};
use opal::btl::completion::{Callback, Completion};
use opal::btl::route::{BtlRoute, InPlace};
use opal::counters;
use opal::global::Global;
use opal_sys::{
    mca_btl_base_am_rdma_module_t as Emulator, mca_btl_base_endpoint_t as RawEndpoint,
    mca_btl_base_module_t as Module, mca_btl_base_rdma_completion_fn_t as CallbackFn,
    mca_btl_base_registration_handle_t as Handle, *,
};
use runtime::{COUNTS, Statistics};
use shm::{Sink, Source, lock};

use super::atomic::{self, Atomic};
use crate::emulation::Emulation;

static EMULATION: Global<Emulation> = Global::new();
/// The statistics to print at the end, if `btl_rsamsh_stats` asks for them. The lock also serialises starting and
/// ending the emulation.
static STATISTICS: Mutex<Option<Statistics>> = Mutex::new(None);

/// Reads `btl_rsamsh_stats` directly, since the emulation also runs where rsamsh's BTL is not loaded.
fn wants_statistics() -> bool {
    let (mut settings, stats) = (Settings::default(), Parameter::named("stats"));
    // SAFETY: `rsamsh_stats_setting` returns null, or a C string that the read-only MCA variable keeps while this
    // function runs.
    let text = unsafe {
        rsamsh_stats_setting().as_ref().map(|text| CStr::from_ptr(text).to_string_lossy())
    };
    stats.zip(text).is_some_and(|(stats, text)| stats.set(&mut settings, &text).is_ok())
        && settings.stats
}

/// Starts the emulation, unless it is running, and returns an OPAL status.
fn start_once() -> c_int {
    let mut statistics = lock(&STATISTICS);
    if EMULATION.get().is_some() {
        return OPAL_SUCCESS;
    }
    // SAFETY: the three callbacks live as long as the library, and do nothing while `EMULATION` is empty.
    let status = unsafe { rsamsh_attach_emulation(Some(receive), Some(progress), Some(finalize)) };
    if status == OPAL_SUCCESS {
        *statistics = wants_statistics().then(|| Statistics::start(Counter::OF_EMULATION));
        // SAFETY: Open MPI is setting up a window or a BTL, where it registers variables itself, and every caller
        // passes `COUNTS`.
        unsafe { counters::register(Counter::OF_EMULATION, &COUNTS) };
        // SAFETY: this interface has no registration handles, so Open MPI itself guarantees that the addresses in a
        // peer's requests are valid.
        let memory = unsafe { AddressSpace::trusting_peers() };
        // SAFETY: the only long bodies are the data of a put or a get, which stays valid until the operation completes,
        // after that data has arrived.
        let in_place = unsafe { InPlace::new() };
        EMULATION.set(Arc::new(Emulation::new(memory, in_place)));
    }
    status
}

extern "C" fn finalize(_: *mut c_void) {
    let _statistics = lock(&STATISTICS).take();
    // SAFETY: `start_once` registered `progress`. OPAL runs this clean-up while no other call is under way, so no
    // reference to the emulation is in use.
    unsafe {
        rsamsh_detach_emulation(Some(progress));
        drop(EMULATION.take());
    }
}

extern "C" fn progress() -> c_int {
    EMULATION.get().map_or(0, |emulation| emulation.progress() as c_int)
}

/// The receive callback for the emulation's tags, which any BTL may call.
unsafe extern "C" fn receive(
    btl: *mut Module,
    descriptor: *const mca_btl_base_receive_descriptor_t,
) {
    let Some(emulation) = EMULATION.get() else { return };
    // SAFETY: the BTL keeps the descriptor and its segments valid during this callback, and its endpoint for the sender
    // valid for the reply.
    let (route, tag, mut segments) = unsafe {
        let descriptor = &*descriptor;
        let segments =
            std::slice::from_raw_parts(descriptor.des_segments, descriptor.des_segment_count)
                .iter();
        let segments = segments.map(|segment| {
            Source::from_raw(segment.seg_addr.pval.cast(), segment.seg_len as usize)
        });
        (BtlRoute::new(btl, descriptor.endpoint), descriptor.tag, segments)
    };
    if segments.len() == 1
        && let Some(whole) = segments.next()
    {
        return emulation.receive(route, tag, whole);
    }
    let mut joined = Vec::new();
    segments.for_each(|segment| segment.append_to(&mut joined));
    emulation.receive(route, tag, joined.as_slice().into());
}

/// Whether `btl` has all of `flags` and needs no registration handles, which the emulation's callers do not pass.
fn has_native(btl: &Module, flags: u32) -> bool {
    btl.btl_register_mem.is_none() && btl.btl_flags & flags == flags
}

/// A BTL's own put is usable only if the data has reached the target when it calls back.
const NATIVE_PUT: u32 = MCA_BTL_FLAGS_PUT | MCA_BTL_FLAGS_RDMA_REMOTE_COMPLETION;

/// Whether `route` is rsamsh's own BTL. Its operations are never emulated, since it does them faster, and also while
/// the target is outside MPI.
fn is_ours(route: BtlRoute) -> bool {
    route.btl_name() == c"rsamsh"
}

/// What a BTL demands of its own puts, or of its own gets.
struct NativeLimits {
    max_len: usize,
    alignment: usize,
}

/// Whether to try the BTL's own put or get for `len` bytes. Up to the BTL's eager limit one message does the job, so
/// those are emulated.
fn suits(
    route: BtlRoute,
    local: *mut c_void,
    remote: u64,
    len: usize,
    limits: NativeLimits,
) -> bool {
    let is_aligned = (local.addr() | remote as usize | len).is_multiple_of(limits.alignment.max(1));
    is_ours(route) || route.btl().btl_eager_limit < len && len <= limits.max_len && is_aligned
}

/// Returns the status for Open MPI. `native` is the result of the BTL's own operation, if that was tried. If it was
/// not, or another BTL's failed, `task` is emulated.
fn finish(
    route: BtlRoute,
    native: Option<c_int>,
    task: Option<Trusted<Completion<BtlRoute>>>,
) -> c_int {
    let Some(emulation) = EMULATION.get() else { return OPAL_ERR_NOT_INITIALIZED };
    match (native, task) {
        (Some(OPAL_SUCCESS), _) => {
            COUNTS.add(Counter::EmulationPassedOn, 1);
            OPAL_SUCCESS
        }
        (Some(status), _) if is_ours(route) => status,
        (_, Some(task)) if Emulation::can_use(route) => {
            if emulation.start(task) {
                OPAL_SUCCESS
            } else {
                OPAL_ERR_OUT_OF_RESOURCE
            }
        }
        _ => OPAL_ERR_NOT_SUPPORTED,
    }
}

/// Defines two entry points for each operation: `$on_btl` goes into a BTL's module, and `$on_emulator` into an emulator
/// object. If `$native` holds, they try the BTL's own `$field` before they emulate `$work`.
macro_rules! operations {
    ($($on_btl:ident, $on_emulator:ident, $field:ident ($($name:ident: $type:ty),*) |$route:ident, $local:ident, $remote:ident| $native:expr, $work:expr;)*) => {$(
        unsafe extern "C" fn $on_btl(
            btl: *mut Module, endpoint: *mut RawEndpoint, local: *mut c_void, remote: u64, _: *mut Handle,
            _: *mut Handle, $($name: $type,)* order: c_int, callback: CallbackFn, context: *mut c_void,
            data: *mut c_void,
        ) -> c_int {
            // SAFETY: Open MPI keeps the module, the endpoint and the bytes at `local` valid until the callback, and
            // got `remote` from the target.
            unsafe {
                let ($route, $local, $remote) = (BtlRoute::new(btl, endpoint), local, remote);
                let completion = Completion::new($route, Callback { function: callback, local, context, data });
                let native = $route.btl().$field.filter(|_| $native).map(|native| {
                    native(btl, endpoint, local, remote, null_mut(), null_mut(), $($name,)* order, callback, context, data)
                });
                finish($route, native, $work.map(|work| Trusted::new($remote, work, completion)))
            }
        }

        unsafe extern "C" fn $on_emulator(
            emulator: *mut Emulator, endpoint: *mut RawEndpoint, local: *mut c_void, remote: u64,
            _: *mut Handle, _: *mut Handle, $($name: $type,)* order: c_int, callback: CallbackFn,
            context: *mut c_void, data: *mut c_void,
        ) -> c_int {
            let none = null_mut();
            // SAFETY: `opal_btl_base_am_rdma_create` made the emulator and set its `btl`. The other arguments are Open
            // MPI's, under the same contract.
            unsafe { $on_btl((*emulator).btl, endpoint, local, remote, none, none, $($name,)* order, callback, context, data) }
        }
    )*};
}

operations! {
    put, emulator_put, btl_put(len: usize, flags: c_int) |route, local, remote|
        has_native(route.btl(), NATIVE_PUT) && suits(route, local, remote, len, NativeLimits {
            max_len: route.btl().btl_put_limit, alignment: route.btl().btl_put_alignment,
        }),
        Some(Work::Put(Source::from_raw(local.cast(), len)));
    get, emulator_get, btl_get(len: usize, flags: c_int) |route, local, remote|
        has_native(route.btl(), MCA_BTL_FLAGS_GET) && suits(route, local, remote, len, NativeLimits {
            max_len: route.btl().btl_get_limit, alignment: route.btl().btl_get_alignment,
        }),
        Some(Work::Get(Sink::from_raw(local.cast(), len)));
    fetch_op, emulator_fetch_op, btl_atomic_fop(op: mca_btl_base_atomic_op_t, operand: u64, flags: c_int) |route, local, remote|
        is_ours(route),
        Atomic::new(op, operand, flags).into_work(local);
    swap, emulator_swap, btl_atomic_cswap(compare: u64, value: u64, flags: c_int) |route, local, remote|
        is_ours(route),
        Atomic::compare_and_swap(compare, value, flags).into_work(local);
}

/// Creates the emulator through which osc/rdma uses `btl`. The requested flags are ignored, since every emulated
/// operation completes remotely and needs no registration.
#[unsafe(no_mangle)]
unsafe extern "C" fn opal_btl_base_am_rdma_create(
    btl: *mut Module,
    _: u32,
    _: bool,
    result: *mut *mut Emulator,
) -> c_int {
    let status = start_once();
    if status != OPAL_SUCCESS {
        return status;
    }
    // SAFETY: the emulator is null or newly allocated, so nothing else refers to it, and Open MPI passes a valid
    // module.
    let Some((emulator, module)) = (unsafe { rsamsh_new_emulator().as_mut().zip(btl.as_ref()) })
    else {
        return OPAL_ERR_TEMP_OUT_OF_RESOURCE;
    };
    emulator.btl = btl;
    (emulator.use_rdma_put, emulator.use_rdma_get) =
        (has_native(module, NATIVE_PUT), has_native(module, MCA_BTL_FLAGS_GET));
    (emulator.am_btl_put_limit, emulator.am_btl_put_alignment) = (usize::MAX, 1);
    (emulator.am_btl_get_limit, emulator.am_btl_get_alignment) = (usize::MAX, 1);
    emulator.am_btl_put = Some(emulator_put);
    emulator.am_btl_get = Some(emulator_get);
    emulator.am_btl_atomic_fop = Some(emulator_fetch_op);
    emulator.am_btl_atomic_cswap = Some(emulator_swap);
    // SAFETY: Open MPI passes a writable `result`.
    unsafe { result.write(ptr::from_mut(emulator)) };
    OPAL_SUCCESS
}

#[unsafe(no_mangle)]
unsafe extern "C" fn opal_btl_base_am_rdma_destroy(emulator: *mut Emulator) -> c_int {
    // SAFETY: `emulator` came from `opal_btl_base_am_rdma_create`, and Open MPI gives up its reference with this call.
    unsafe { rsamsh_release_emulator(emulator) };
    OPAL_SUCCESS
}

/// Fills in emulated versions of whichever of put, get and the atomics `btl` lacks.
#[unsafe(no_mangle)]
unsafe extern "C" fn mca_btl_base_am_rdma_init(btl: *mut Module) -> c_int {
    // SAFETY: a BTL calls this while it sets its module up, before anything else can use the module.
    let btl = unsafe { &mut *btl };
    let missing = !btl.btl_flags & (MCA_BTL_FLAGS_RDMA | MCA_BTL_FLAGS_ATOMIC_FOPS);
    let status = if missing == 0 { OPAL_SUCCESS } else { start_once() };
    if missing == 0 || status != OPAL_SUCCESS {
        return status;
    }
    // The BTL's own flush would not wait for emulated operations, so it is removed.
    btl.btl_flush = None;
    if missing & MCA_BTL_FLAGS_PUT != 0 {
        btl.btl_flags |= MCA_BTL_FLAGS_PUT_AM;
        btl.btl_put = Some(put);
        btl.btl_put_limit = usize::MAX;
        btl.btl_put_alignment = 1;
    }
    if missing & MCA_BTL_FLAGS_GET != 0 {
        btl.btl_flags |= MCA_BTL_FLAGS_GET_AM;
        btl.btl_get = Some(get);
        btl.btl_get_limit = usize::MAX;
        btl.btl_get_alignment = 1;
    }
    if missing & MCA_BTL_FLAGS_ATOMIC_FOPS != 0 {
        btl.btl_flags |= MCA_BTL_FLAGS_ATOMIC_AM_FOP;
        btl.btl_atomic_fop = Some(fetch_op);
        btl.btl_atomic_cswap = Some(swap);
        btl.btl_atomic_flags = atomic::FLAGS;
    }
    OPAL_SUCCESS
}
