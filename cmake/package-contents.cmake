# Chooses the install components of each package. CPack reads this file once for each generator: the .deb puts the
# plugin in Open MPI's own folder, and the tarball puts it under its own root.

set(components command manual relocatable_plugin)
if(CPACK_GENERATOR STREQUAL "DEB")
    if(NOT CPACK_DEBIAN_PACKAGE_DEPENDS)
        message(FATAL_ERROR "This build's Open MPI is no Debian package, so a .deb could not depend on it. "
            "Make the tarball instead: cpack -G TGZ")
    endif()
    set(components command manual plugin)
endif()

list(GET CPACK_INSTALL_CMAKE_PROJECTS 0 build)
set(CPACK_INSTALL_CMAKE_PROJECTS "")
foreach(component IN LISTS components)
    list(APPEND CPACK_INSTALL_CMAKE_PROJECTS "${build}" rsamsh ${component} /)
endforeach()
