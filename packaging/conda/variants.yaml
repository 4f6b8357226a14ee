# To build for another Open MPI, change these three lines. scripts/lib/checksums has each release's SHA-256.
openmpi: [5.0.7]
openmpi_url: ["https://download.open-mpi.org/release/open-mpi/v5.0/openmpi-5.0.7.tar.bz2"]
openmpi_sha256: [119f2009936a403334d0df3c0d74d5595a32d99497f9b1d41e90019fee2fc2dd]
zip_keys: [[openmpi, openmpi_url, openmpi_sha256]]

c_compiler: [gcc]
c_compiler_version: ["14"]
cxx_compiler: [gxx]
cxx_compiler_version: ["14"]
c_stdlib: [sysroot]
c_stdlib_version: ["2.28"]
