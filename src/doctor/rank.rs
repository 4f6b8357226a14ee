//! The MPI program of the doctor's trial job. It loads libmpi at run time, since a user may have no working compiler.
#![allow(unsafe_code)]

use std::env;
use std::ffi::{c_int, c_void};
use std::mem::ManuallyDrop;
use std::path::Path;
use std::ptr::null_mut;

use anyhow::{Context, Result, ensure};
use libloading::os::unix::{Library, RTLD_GLOBAL, RTLD_NOW};

/// The length of the trial's long message. A pair's first transfer of this length goes by single copy wherever single
/// copy works, so the counters show whether it does.
pub const LONG_MESSAGE: usize = 4 << 20;

/// The start of the line in which a rank prints the plugin search path that `mpirun` gave it. PMIx's settings can make
/// that path differ from the one that `ompi_info` reports.
pub const GIVEN_SEARCH_PATH: &str = "rsamsh: rank was given the search path ";

/// Open MPI 4.1, 5.0 and 6.0 all have this soname, and the same ABI for the calls below.
const LIBMPI: &str = "libmpi.so.40";

/// Runs one of the trial's two ranks. They swap a long message, put a word in each other's window, call
/// `MPI_Alloc_mem` and gather their ranks, so that each of rsamsh's components has something to count.
pub fn run_rank(libdir: &Path) -> Result<()> {
    if let Ok(path) = env::var("OMPI_MCA_mca_base_component_path") {
        eprintln!("{GIVEN_SEARCH_PATH}{path}");
    }
    // SAFETY: loading a library runs its initialisers. This is the libmpi of the Open MPI that the user chose, which
    // every MPI program loads in the same way. `ManuallyDrop` below keeps it loaded until the process ends.
    let open = |path: &Path| unsafe { Library::open(Some(path), RTLD_NOW | RTLD_GLOBAL) };
    let mpi = open(&libdir.join(LIBMPI)).or_else(|_| open(LIBMPI.as_ref()));
    let mpi = ManuallyDrop::new(mpi.context("cannot load Open MPI's library")?);
    // In Open MPI, a predefined handle such as `MPI_COMM_WORLD` is the address of a global symbol.
    // SAFETY: only the symbol's address is taken, and it is never dereferenced here, so its type does not matter.
    let handle = |name: &str| unsafe {
        mpi.get::<*mut c_void>(name.as_bytes()).map(|symbol| symbol.into_raw())
    };
    macro_rules! succeeds {
        ($name:ident($($value:expr => $type:ty),*)) => {{
            type Function = unsafe extern "C" fn($($type),*) -> c_int;
            // SAFETY: each use of this macro spells out the function's signature from mpi.h, and passes buffers that
            // live until the call returns or, for the window, until `MPI_Win_free`.
            unsafe { mpi.get::<Function>(stringify!($name).as_bytes())?($($value),*) == 0 }
        }};
    }
    type Pointer = *mut c_void;
    let (world, byte) = (handle("ompi_mpi_comm_world")?, handle("ompi_mpi_byte")?);
    let (no_info, errors_return) =
        (handle("ompi_mpi_info_null")?, handle("ompi_mpi_errors_return")?);

    let mut rank = 0;
    ensure!(
        succeeds!(MPI_Init(null_mut() => Pointer, null_mut() => Pointer))
            && succeeds!(MPI_Comm_rank(world => Pointer, &mut rank => *mut c_int))
            && succeeds!(MPI_Comm_set_errhandler(world => Pointer, errors_return => Pointer)),
        "MPI did not start"
    );
    let (other, len) = (1 - rank, LONG_MESSAGE as c_int);
    let message = |rank| (0..len).map(|at| ((at + rank) % 251) as u8).collect::<Vec<_>>();
    let (sent, mut received) = (message(rank), vec![0; LONG_MESSAGE]);
    let is_swapped = succeeds!(MPI_Sendrecv(
        sent.as_ptr() => *const u8, len => c_int, byte => Pointer, other => c_int, 0 => c_int,
        received.as_mut_ptr() => *mut u8, len => c_int, byte => Pointer, other => c_int, 0 => c_int,
        world => Pointer, null_mut() => Pointer
    ));
    ensure!(is_swapped && received == message(other), "a message did not arrive as it was sent");

    // A failure to create the window does not end the trial. The doctor sees from the counters that no put was carried.
    let mut window = null_mut();
    if succeeds!(MPI_Win_create(
        received.as_mut_ptr() => *mut u8, 16 => isize, 1 => c_int, no_info => Pointer, world => Pointer,
        &mut window => *mut Pointer
    )) {
        let is_put = succeeds!(MPI_Win_fence(0 => c_int, window => Pointer))
            && succeeds!(MPI_Put(
                sent.as_ptr() => *const u8, 8 => c_int, byte => Pointer, other => c_int, 8 => isize,
                8 => c_int, byte => Pointer, window => Pointer
            ))
            && succeeds!(MPI_Win_fence(0 => c_int, window => Pointer))
            && succeeds!(MPI_Win_free(&mut window => *mut Pointer));
        ensure!(is_put && received[8..16] == received[..8], "a put did not arrive as it was sent");
    }
    let mut block = null_mut();
    ensure!(
        succeeds!(MPI_Alloc_mem(16 => isize, no_info => Pointer, &mut block => *mut Pointer))
            && succeeds!(MPI_Free_mem(block => Pointer)),
        "MPI gave no memory"
    );
    let (own, mut all) = (rank as u8, [9u8; 2]);
    let is_gathered = succeeds!(MPI_Allgather(
        &own => *const u8, 1 => c_int, byte => Pointer, all.as_mut_ptr() => *mut u8, 1 => c_int, byte => Pointer,
        world => Pointer
    ));
    ensure!(is_gathered && all == [0, 1], "a collective gave a wrong result");
    ensure!(
        succeeds!(MPI_Barrier(world => Pointer)) && succeeds!(MPI_Finalize()),
        "MPI did not end"
    );
    Ok(())
}
