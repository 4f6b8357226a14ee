# The source and an installer for it go with the command, so that the doctor can name a command that builds
# rsamsh for another Open MPI when there is no checkout. Sets installer_folder.

set(installer_folder "${CMAKE_BINARY_DIR}/share/rsamsh")
configure_file(cmake/install-from-archive "${installer_folder}/install" COPYONLY)

file(GLOB crates RELATIVE "${CMAKE_SOURCE_DIR}" */Cargo.toml)
list(TRANSFORM crates REPLACE /Cargo.toml "")
list(REMOVE_ITEM crates fuzz)
add_custom_target(source-archive ALL
    COMMAND "${CMAKE_COMMAND}" -E tar czf "${installer_folder}/source.tar.gz" --
        CMakeLists.txt Cargo.lock Cargo.toml LICENSE README.md build.rs bench cmake docs scripts src ${crates}
    WORKING_DIRECTORY "${CMAKE_SOURCE_DIR}" VERBATIM)
