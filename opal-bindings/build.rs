//! Compiles the C files in `src/`, and generates Rust bindings for their headers and Open MPI's.
//!
//! Open MPI's headers are those in `OPENMPI_INCLUDE_PATH`, which CMake and a build inside Open MPI set. Under cargo
//! alone they are those of the Open MPI in `OPENMPI_PREFIX`, or else of the `mpicc` on `PATH`.

use std::env;
use std::path::{Path, PathBuf};
use std::process::{Command, exit};

fn main() {
    println!("cargo::rerun-if-changed=src");
    let emulation = cfg!(feature = "emulation").then_some("emulation");
    let parts = Vec::from_iter(
        [
            "shim",
            "hooks",
            "pml",
            "selection",
            "osc",
            "reduction",
            "coll",
            "contexts",
            "part",
            "arithmetic",
            "accumulates",
            "truncation",
            "topologies",
            "waits",
            "profile",
        ]
        .into_iter()
        .chain(emulation),
    );
    let files = |suffix| parts.iter().map(move |part| format!("src/{part}.{suffix}"));
    let folders = include_folders().unwrap_or_else(|message| {
        eprintln!("error: {message}");
        exit(1)
    });

    cc::Build::new()
        .files(files("c"))
        .flags(folders.iter().flat_map(|folder| ["-isystem".as_ref(), folder.as_os_str()]))
        .flag("-idiraftersrc/missing")
        .warnings_into_errors(true)
        // On aarch64, GCC 12 wrongly warns that Open MPI's inline wait leaves a pointer to its local in the request.
        .flag_if_supported("-Wno-dangling-pointer")
        .compile("opal_shim");

    bindgen::builder()
        .headers(files("h"))
        .clang_args(folders.iter().map(|folder| format!("-isystem{}", folder.display())))
        .clang_args(compilers_headers().map(|folder| format!("-idirafter{folder}")))
        // Clang before 15 lacks `_Float16` on x86. No bound item contains one, so any type of its size will do.
        .clang_arg("-D_Float16=short")
        .parse_callbacks(Box::new(bindgen::CargoCallbacks::new()))
        .allowlist_item("rsamsh_.*|RSAMSH_.*")
        .allowlist_type("mca_btl_base_(component|module|descriptor)_t")
        .allowlist_type("mca_btl_base_atomic_op_t|(ompi_osc|mca_mpool|mca_coll)_base_(component|module)_t")
        .allowlist_var("opal_uses_threads|CONVERTOR_NO_OP|MCA_BTL_.*|MCA_BASE_VERSION_.*|OPAL_(SUCCESS|ERROR|ERR_.*)")
        .allowlist_var("OPAL_(MAJOR|MINOR|RELEASE)_VERSION")
        .allowlist_function("mca_btl_base_dump|opal_bitmap_set_bit|opal_convertor_pack|opal_progress_(un)?register")
        .allowlist_function("opal_progress")
        .allowlist_var("opal_datatype_basicDatatypes|OPAL_DATATYPE_(FLAG_.*|LOOP|END_LOOP)")
        .opaque_type("ompi_(communicator|datatype|proc|win|file)_t")
        .prepend_enum_name(false)
        .derive_debug(false)
        .generate_comments(false)
        .generate()
        .expect("bindgen could not parse Open MPI's headers")
        .write_to_file(
            PathBuf::from(env::var_os("OUT_DIR").expect("cargo did not set OUT_DIR")).join("opal.rs"),
        )
        .expect("could not write the bindings to OUT_DIR");
}

/// Returns the folder of the C compiler's `stddef.h` and similar headers, for a libclang that comes without its own.
fn compilers_headers() -> Option<String> {
    let answer =
        cc::Build::new().get_compiler().to_command().arg("-print-file-name=include").output();
    Some(String::from_utf8(answer.ok()?.stdout).ok()?.trim().to_owned())
}

/// Returns the folders with Open MPI's public and internal headers, or a message that tells the user how to get them.
fn include_folders() -> Result<Vec<PathBuf>, String> {
    println!("cargo::rerun-if-env-changed=OPENMPI_INCLUDE_PATH");
    if let Some(path) = env::var_os("OPENMPI_INCLUDE_PATH") {
        return Ok(env::split_paths(&path).collect());
    }
    println!("cargo::rerun-if-env-changed=OPENMPI_PREFIX");
    let prefix = env::var_os("OPENMPI_PREFIX").filter(|prefix| !prefix.is_empty());
    let mpicc =
        prefix.map_or_else(|| "mpicc".into(), |prefix| Path::new(&prefix).join("bin/mpicc"));
    let answer = Command::new(&mpicc).arg("--showme:incdirs").output().ok();
    let answer = answer.filter(|answer| answer.status.success()).ok_or_else(|| {
        format!(
            "{} is not Open MPI's compiler; install Open MPI (Debian: libopenmpi-dev), or set \
             OPENMPI_PREFIX to the folder that holds its bin/mpicc",
            mpicc.display()
        )
    })?;
    let public = String::from_utf8_lossy(&answer.stdout);
    let folders: Vec<PathBuf> = public
        .split_whitespace()
        .flat_map(|folder| [PathBuf::from(folder), Path::new(folder).join("openmpi")])
        .collect();
    if !folders.iter().any(|folder| folder.join("opal/mca/btl/btl.h").exists()) {
        return Err(format!(
            "the Open MPI of {} lacks its internal headers; build with CMake or \
             scripts/install, which can make them",
            mpicc.display()
        ));
    }
    Ok(folders)
}
