//! Whether this process may pass MPI a buffer that lies on a GPU, which rsamsh's copies cannot reach.
//!
//! The answer is needed at start-up, since both ends of a pair must choose the same path for good. So it rests on what
//! the program could do, as its libraries show, and not on what it has done.

use std::fs::{self, File};
use std::path::Path;
use std::sync::OnceLock;

use elf::endian::NativeEndian;
use elf::{ElfStream, abi};
use rustix::fs::{Access, access};

use crate::objects::loaded;
use crate::selection::Inner;

/// How the names of the libraries start through which a program gets memory on a GPU.
const RUNTIMES: [&str; 7] = [
    "libcuda.",
    "libcudart.",
    "libamdhip64.",
    "libhsa-runtime64.",
    "libze_loader.",
    "libsycl.",
    "libomptarget.",
];

/// These libraries, and whatever only they need, load plugins for their own use and allocate nothing for the program.
/// libgomp does if the program registers code to offload.
const NOT_THE_PROGRAMS: [&str; 12] = [
    "libmpi",
    "libopen-",
    "libopen_mpi",
    "liboshmem",
    "libc.",
    "libdl.",
    "libgomp.",
    "libomp.",
    "libiomp5.",
    "libstdc++.",
    "libasan.",
    "ld-linux",
];

/// Whether the selected PML takes buffers on a GPU, and the program may have some. UCX and libfabric take them even where
/// Open MPI's own support is off.
pub fn may_hold_buffers() -> bool {
    // The answer is kept, so that all components get the same.
    static COULD: OnceLock<bool> = OnceLock::new();
    // SAFETY: the function only reads a static of OPAL's.
    let is_supported = unsafe { opal_sys::rsamsh_supports_gpus() };
    // From 5.0 on, Open MPI turns its support on only if it finds a GPU.
    let has_gpu = || (is_supported && opal_sys::OPAL_MAJOR_VERSION >= 5) || has_device();
    (is_supported || Inner::bypasses_btls()) && *COULD.get_or_init(|| could_use_one(has_gpu()))
}

/// Whether this process may open a GPU, and its job has not hidden them all.
fn has_device() -> bool {
    let is_hidden = |variable| {
        std::env::var(variable).is_ok_and(|list| ["", "-1", "NoDevFiles"].contains(&list.trim()))
    };
    let is_gpu = |device: &fs::DirEntry| {
        let name = device.file_name().to_string_lossy().into_owned();
        match name.as_str() {
            "kfd" => !is_hidden("ROCR_VISIBLE_DEVICES") && !is_hidden("HIP_VISIBLE_DEVICES"),
            "dxg" | "nvmap" => !is_hidden("CUDA_VISIBLE_DEVICES"),
            _ => {
                name.strip_prefix("nvidia").is_some_and(|number| number.parse::<u32>().is_ok())
                    && !is_hidden("CUDA_VISIBLE_DEVICES")
            }
        }
    };
    let mut devices = fs::read_dir("/dev").into_iter().flatten().flatten().filter(is_gpu);
    devices.any(|device| access(device.path(), Access::READ_OK | Access::WRITE_OK).is_ok())
}

/// An executable or a library that is loaded.
struct Object {
    /// The name by which others ask for it.
    name: String,
    needs: Vec<String>,
    /// It can bring in more code while it runs, as an interpreter or a statically linked GPU runtime does.
    can_load: bool,
}

fn name_of(path: &Path) -> String {
    path.file_name().unwrap_or_default().to_string_lossy().into_owned()
}

fn is_among(name: &str, prefixes: &[&str]) -> bool {
    prefixes.iter().any(|prefix| name.starts_with(prefix))
}

impl Object {
    fn read(path: &Path) -> Option<Self> {
        let mut file = ElfStream::<NativeEndian, _>::open_stream(File::open(path).ok()?).ok()?;
        let is_need = |entry: &elf::dynamic::Dyn| entry.d_tag == abi::DT_NEEDED;
        let needs = Vec::from_iter(file.dynamic().ok()??.iter().filter(is_need));
        let (symbols, strings) = file.dynamic_symbol_table().ok()??;
        let text = |at: u64| strings.get(at as usize).unwrap_or_default();
        let can_load = symbols.iter().filter(|symbol| symbol.is_undefined()).any(|symbol| {
            is_among(text(symbol.st_name.into()), &["dlopen", "dlmopen", "GOMP_offload_register"])
        });
        let needs = needs.into_iter().map(|need| name_of(text(need.d_val()).as_ref())).collect();
        Some(Self { name: name_of(path), needs, can_load })
    }
}

/// Whether the program is linked to a GPU's runtime, or could load one and has a GPU to use it on. A file that cannot be
/// read counts as one that could.
fn could_use_one(has_gpu: bool) -> bool {
    let paths = Vec::from_iter(loaded().into_iter().map(|object| object.path));
    if !has_gpu && !paths.iter().any(|path| is_among(&name_of(path), &RUNTIMES)) {
        return false;
    }
    let unread = |path| Object { name: name_of(path), needs: Vec::new(), can_load: true };
    let all =
        Vec::from_iter(paths.iter().map(|path| Object::read(path).unwrap_or_else(|| unread(path))));
    let is_unneeded =
        |object: &&Object| !all.iter().any(|other| other.needs.contains(&object.name));
    // The program is the executable, the preloaded libraries, which come before the C library, and all that those need.
    let first = all.iter().take_while(|object| !object.name.starts_with("libc."));
    let mut programs = Vec::from_iter(first.filter(is_unneeded));
    let mut visited = 0;
    while let Some(object) = programs.get(visited).copied() {
        visited += 1;
        for needed in all.iter().filter(|needed| object.needs.contains(&needed.name)) {
            let is_known = programs.iter().any(|known| known.name == needed.name);
            if !is_known && !is_among(&needed.name, &NOT_THE_PROGRAMS) {
                programs.push(needed);
            }
        }
    }
    let is_runtime = |object: &&Object| is_among(&object.name, &RUNTIMES);
    let has_loaded_one = all.iter().filter(is_runtime).any(|runtime| is_unneeded(&runtime));
    programs.iter().any(is_runtime)
        || ((has_gpu || has_loaded_one) && programs.iter().any(|object| object.can_load))
}
