# Run by `cmake --install`, since only then is the prefix known. A config that is there is kept.
cmake_path(ABSOLUTE_PATH CMAKE_INSTALL_PREFIX NORMALIZE OUTPUT_VARIABLE prefix)

function(install_for_prefix name target)
    file(READ "${configs}/${name}" text)
    string(REGEX REPLACE "/usr/(share/mayfly|share/doc|lib/mayfly|bin/mayfly|libexec/mayfly)" "${prefix}/\\1" text "${text}")
    message(STATUS "Installing: $ENV{DESTDIR}${target}")
    file(WRITE "$ENV{DESTDIR}${target}" "${text}")
endfunction()

# Where mayflyd looks first.
set(config "${prefix}/etc/mayfly/mayfly.conf")
set(units "${prefix}/lib/systemd/system")
if(prefix STREQUAL "/usr")
    set(config /etc/mayfly/mayfly.conf)
    # Debian 12's debhelper finds units only in /lib, where Debian 13 allows no file.
    cmake_host_system_information(RESULT release QUERY DISTRIB_VERSION_CODENAME)
    if(release STREQUAL "bookworm")
        set(units /lib/systemd/system)
    endif()
endif()
if(NOT EXISTS "$ENV{DESTDIR}${config}")
    install_for_prefix(mayfly.conf "${config}")
endif()
install_for_prefix(mayfly.service "${units}/mayfly.service")
install_for_prefix(mayfly-steer.service "${units}/mayfly-steer.service")
install_for_prefix(mayfly-mcp.service "${units}/mayfly-mcp.service")
