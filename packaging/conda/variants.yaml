# To build for another Open MPI, change these three lines. scripts/lib/checksums has each release's SHA-256.
openmpi: [5.0.11]
openmpi_url: ["https://download.open-mpi.org/release/open-mpi/v5.0/openmpi-5.0.11.tar.bz2"]
openmpi_sha256: [e668a3c4acd50c41dc204c8a6dd98a611e0f26af89cf677577fa9be8a2698003]
zip_keys: [[openmpi, openmpi_url, openmpi_sha256]]

c_compiler: [gcc]
c_compiler_version: ["14"]
cxx_compiler: [gxx]
cxx_compiler_version: ["14"]
c_stdlib: [sysroot]
c_stdlib_version: ["2.28"]
