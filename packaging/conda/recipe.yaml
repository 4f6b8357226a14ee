# For rattler-build. variants.yaml names the Open MPI.
context:
  version: 0.1.0

package:
  name: rsamsh
  version: ${{ version }}

source:
  - path: ../..
    target_directory: rsamsh
  # conda-forge's openmpi lacks its internal headers, so the build makes them from this.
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
    # The plugin shares structs with it that no release promises to keep.
    - openmpi ==${{ openmpi }}
  ignore_run_exports:
    from_package:
      - ${{ compiler('cxx') }}

tests:
  # It runs a job, and fails unless rsamsh carries that. In a build, the openmpi package asks for ob1.
  - script: env -u OMPI_MCA_pml rsamsh doctor

about:
  summary: A faster intra-node transport for Open MPI
  license: BSD-3-Clause
  license_file: rsamsh/LICENSE
