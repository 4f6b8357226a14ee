# The recipe for rattler-build. variants.yaml names the release of Open MPI to build for.
package:
  name: rsamsh
  # rattler-build reads other files only with --experimental, so this repeats the version in Cargo.toml.
  # tests/mpi/command.rs fails if the two differ.
  version: 0.2.0

source:
  - path: ../..
    target_directory: rsamsh
  # conda-forge's openmpi lacks its internal headers, so the build makes them from this source tarball.
  - url: ${{ openmpi_url }}
    sha256: ${{ openmpi_sha256 }}
    file_name: openmpi-source

build:
  number: 0
  skip: not linux
  script: build.sh

requirements:
  build:
    - ${{ compiler('c') }}
    - ${{ stdlib('c') }}
    - ${{ compiler('cxx') }}
    - rust >=1.89
    - cmake >=3.21
    - make
    - libclang
    - bzip2
    - xz
    - perl
    - python
  host:
    - openmpi ==${{ openmpi }}
  run:
    # The plugin shares internal structs with Open MPI, which may change in any release, so the pin is exact.
    - openmpi ==${{ openmpi }}
  ignore_run_exports:
    from_package:
      - ${{ compiler('cxx') }}

tests:
  # The doctor runs a job, and fails unless rsamsh carries it. During a conda build the openmpi package
  # sets OMPI_MCA_pml=ob1, which would leave out rsamsh's PML.
  - script: env -u OMPI_MCA_pml rsamsh doctor

about:
  summary: A faster intra-node transport for Open MPI
  license: BSD-3-Clause
  license_file: rsamsh/LICENSE
