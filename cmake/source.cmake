# Puts an archive of the source, and an installer that unpacks it, in ${staged_installer}. Both are installed with the
# command, so that a user with no checkout can still build rsamsh for another Open MPI.

set(staged_installer "${CMAKE_BINARY_DIR}/${installer_dir}")
configure_file(cmake/install-from-archive "${staged_installer}/install" COPYONLY)

file(GLOB crates RELATIVE "${CMAKE_SOURCE_DIR}" */Cargo.toml)
list(TRANSFORM crates REPLACE /Cargo.toml "")
list(REMOVE_ITEM crates fuzz)
# Cargo refuses a workspace whose members or test targets are missing, so the archive has tests/ too.
add_custom_target(source-archive ALL
    COMMAND "${CMAKE_COMMAND}" -E tar czf "${staged_installer}/source.tar.gz" --
        CMakeLists.txt Cargo.lock Cargo.toml LICENSE README.md build.rs bench cmake docs scripts src tests ${crates}
    WORKING_DIRECTORY "${CMAKE_SOURCE_DIR}" VERBATIM)
