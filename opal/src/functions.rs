//! Finds out which MPI function the program has called. A component is not told: `MPI_Sendrecv` looks to it like a receive,
//! a send and a wait, and `MPI_Comm_dup` like a series of polls. So this goes by the addresses of the C bindings.

use std::ffi::{c_int, c_void};
use std::fs::File;
use std::ops::Range;
use std::sync::OnceLock;

use elf::ElfStream;
use elf::endian::NativeEndian;

use crate::objects::{Loaded, loaded};

/// A walk up the stack gives up after this many frames.
const MOST_FRAMES: usize = 64;

unsafe extern "C" {
    fn _Unwind_Backtrace(
        visit: unsafe extern "C" fn(*mut c_void, *mut c_void) -> c_int,
        state: *mut c_void,
    ) -> c_int;
    fn _Unwind_GetIP(frame: *mut c_void) -> usize;
}

/// MPI's functions, in the order of their addresses. There are none in a program that is linked statically.
pub struct Functions(Vec<(Range<usize>, String)>);

/// The bindings in one library. Those of Fortran are left out, since they call the others.
fn bindings(library: &Loaded) -> Option<Vec<(Range<usize>, String)>> {
    let mut file =
        ElfStream::<NativeEndian, _>::open_stream(File::open(&library.path).ok()?).ok()?;
    let segments = file.segments().iter().map(|segment| segment.p_filesz);
    segments.eq(library.segments.iter().copied()).then_some(())?;
    let (symbols, strings) = file.dynamic_symbol_table().ok()??;
    let binding = |symbol: elf::symbol::Symbol| {
        let name = match strings.get(symbol.st_name as usize).ok()? {
            // `MPI_Finalize` jumps here, and leaves no frame of its own.
            "ompi_mpi_finalize" => "MPI_Finalize",
            name => name.strip_prefix('P')?,
        };
        let start = library.base + symbol.st_value as usize;
        (name.starts_with("MPI_") && symbol.st_size > 0)
            .then(|| (start..start + symbol.st_size as usize, name.to_owned()))
    };
    Some(symbols.iter().filter_map(binding).collect())
}

impl Functions {
    /// The first call reads the symbols of libmpi, which takes about a millisecond.
    pub fn get() -> &'static Self {
        static ALL: OnceLock<Functions> = OnceLock::new();
        ALL.get_or_init(|| {
            let is_mpi = |library: &&Loaded| {
                let name = library.path.file_name().unwrap_or_default().to_string_lossy();
                (name.starts_with("libmpi") || name.starts_with("libopen_mpi"))
                    && !name.contains("mpifh")
                    && !name.contains("usempi")
            };
            let mut all =
                Vec::from_iter(loaded().iter().filter(is_mpi).filter_map(bindings).flatten());
            all.sort_by_key(|(code, _)| code.start);
            Self(all)
        })
    }

    /// How many functions there are. Each has an index below this.
    pub fn count(&self) -> usize {
        self.0.len()
    }

    pub fn name(&self, index: usize) -> Option<&str> {
        Some(&self.0.get(index)?.1)
    }

    pub fn named(&self, name: &str) -> Option<usize> {
        self.0.iter().position(|(_, known)| known == name)
    }

    /// The function whose code has this `address`.
    pub fn at(&self, address: usize) -> Option<usize> {
        let index = self.0.partition_point(|(code, _)| code.start <= address).checked_sub(1)?;
        self.0[index].0.contains(&address).then_some(index)
    }

    /// The innermost function that the calling thread is in. The program's own frames lie beyond it, and are not read.
    pub fn on_stack(&self) -> Option<usize> {
        struct Walk<'a> {
            functions: &'a Functions,
            frames: usize,
            found: Option<usize>,
        }
        unsafe extern "C" fn visit(frame: *mut c_void, walk: *mut c_void) -> c_int {
            // SAFETY: the unwinder passes a live frame, and `walk` is the struct below.
            let (address, walk) = unsafe { (_Unwind_GetIP(frame), &mut *walk.cast::<Walk<'_>>()) };
            (walk.found, walk.frames) = (walk.functions.at(address), walk.frames + 1);
            // Anything but 0 ends the walk.
            (walk.found.is_some() || walk.frames == MOST_FRAMES).into()
        }
        let mut walk = Walk { functions: self, frames: 0, found: None };
        if self.count() > 0 {
            // SAFETY: `visit` takes its last argument for `walk`, which outlives the call.
            unsafe { _Unwind_Backtrace(visit, (&raw mut walk).cast()) };
        }
        walk.found
    }
}
