# Configures CPack. It always makes a tarball, which runs from any folder, and also a .deb if the Open MPI is itself
# a Debian package.

install(TARGETS mca_btl_rsamsh rsamsh-loader DESTINATION "${tarball_plugin_dir}" COMPONENT relocatable_plugin EXCLUDE_FROM_ALL)
install(FILES ${links} DESTINATION "${tarball_plugin_dir}" COMPONENT relocatable_plugin EXCLUDE_FROM_ALL)
install(FILES README.md LICENSE DESTINATION share/doc/rsamsh COMPONENT manual EXCLUDE_FROM_ALL)
install(DIRECTORY docs DESTINATION share/doc/rsamsh COMPONENT manual EXCLUDE_FROM_ALL)

set(CPACK_GENERATOR TGZ)
set(CPACK_PACKAGE_FILE_NAME "rsamsh-${PROJECT_VERSION}-openmpi-${openmpi_version}-${CMAKE_SYSTEM_PROCESSOR}")
set(CPACK_PROJECT_CONFIG_FILE "${CMAKE_CURRENT_LIST_DIR}/package-contents.cmake")
set(CPACK_STRIP_FILES ON)
set(CPACK_VERBATIM_VARIABLES ON)

execute_process(COMMAND dpkg-query --search "${opal_library}" OUTPUT_VARIABLE owner ERROR_QUIET)
if(owner MATCHES "^([^:]+):")
    # The plugin has no NEEDED entry for Open MPI's libraries, so dpkg-shlibdeps cannot find this dependency.
    set(library "${CMAKE_MATCH_1}")
    string(REGEX MATCH "^([0-9]+)\\.([0-9]+)" _ "${openmpi_version}")
    math(EXPR next_minor "${CMAKE_MATCH_2} + 1")
    set(CPACK_DEBIAN_PACKAGE_DEPENDS
        "${library} (>= ${openmpi_version}), ${library} (<< ${CMAKE_MATCH_1}.${next_minor}~), openmpi-bin")
    set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
    set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
    set(CPACK_DEBIAN_PACKAGE_SECTION libs)
    set(CPACK_DEBIAN_PACKAGE_DESCRIPTION
        "A plugin that carries MPI messages, windows and collectives through shared memory,\nand the rsamsh command, which checks and times it.")
    set(CPACK_PACKAGE_CONTACT "The rsamsh project" CACHE STRING "The maintainer that the .deb names")
    list(APPEND CPACK_GENERATOR DEB)
endif()

include(CPack)
