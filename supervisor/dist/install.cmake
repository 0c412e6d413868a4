# What `cmake --install` and the Debian package hold, besides the executables in libexec/postern.
set(dist ${CMAKE_CURRENT_LIST_DIR})
set(made ${CMAKE_BINARY_DIR}/dist)
file(MAKE_DIRECTORY ${made}/bin)

# An executable looks for the others beside its real path.
foreach(name postern postern-auditd)
  file(CREATE_LINK ../libexec/postern/${name} ${made}/bin/${name} SYMBOLIC)
  install(FILES ${made}/bin/${name} DESTINATION bin)
endforeach()

set(described postern.bash postern.zsh postern.fish)
list(TRANSFORM described PREPEND ${made}/)
add_custom_command(
  OUTPUT ${described}
  COMMAND sh ${dist}/describe.sh $<TARGET_FILE:postern> ${made}
  DEPENDS postern postern-auditd postern-query ${dist}/describe.sh ${dist}/completion.awk
  COMMENT "Writing the completions"
  VERBATIM)

find_program(SCDOC scdoc)
if(SCDOC)
  foreach(page postern.1 postern-auditd.1 postern-config.5)
    set(source ${PROJECT_SOURCE_DIR}/docs/man/${page}.scd)
    add_custom_command(OUTPUT ${made}/${page} COMMAND ${SCDOC} < ${source} > ${made}/${page}
                       DEPENDS ${source} VERBATIM)
    list(APPEND described ${made}/${page})
    string(REGEX MATCH "[0-9]$" section ${page})
    install(FILES ${made}/${page} DESTINATION share/man/man${section})
  endforeach()
else()
  message(WARNING "scdoc is not installed, so this build has no man pages")
endif()
add_custom_target(described ALL DEPENDS ${described})
add_dependencies(product described)

install(FILES ${made}/postern.bash DESTINATION share/bash-completion/completions RENAME postern)
install(FILES ${made}/postern.fish DESTINATION share/fish/vendor_completions.d)
# Debian's zsh reads the second below /usr, and every other the first.
foreach(folder site-functions vendor-completions)
  install(FILES ${made}/postern.zsh DESTINATION share/zsh/${folder} RENAME _postern)
endforeach()
install(FILES README.md DESTINATION share/doc/postern)
install(FILES LICENSE DESTINATION share/doc/postern RENAME copyright)
install(DIRECTORY docs DESTINATION share/doc/postern PATTERN man EXCLUDE)

install(FILES ${dist}/postern.sysusers DESTINATION lib/sysusers.d RENAME postern.conf)
install(FILES ${dist}/ci-policy.json ${dist}/postern.apparmor DESTINATION share/postern)
install(DIRECTORY ${dist}/fleet ${dist}/monitoring DESTINATION share/postern)
install(FILES ${dist}/postern.service ${dist}/postern-metrics.service
        DESTINATION lib/systemd/system)
# The prefix is known only when installing.
install(CODE [[
  foreach(name postern postern-metrics)
    set(unit "$ENV{DESTDIR}${CMAKE_INSTALL_PREFIX}/lib/systemd/system/${name}.service")
    file(READ "${unit}" text)
    string(REPLACE "=/usr/bin/" "=${CMAKE_INSTALL_PREFIX}/bin/" text "${text}")
    file(WRITE "${unit}" "${text}")
  endforeach()
]])

set(CMAKE_SKIP_INSTALL_ALL_DEPENDENCY ON) # a package needs no tests
set(CMAKE_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS
    OWNER_READ OWNER_WRITE OWNER_EXECUTE GROUP_READ GROUP_EXECUTE WORLD_READ WORLD_EXECUTE)
set(CPACK_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS ${CMAKE_INSTALL_DEFAULT_DIRECTORY_PERMISSIONS})
set(CPACK_GENERATOR DEB)
set(CPACK_SET_DESTDIR ON)
set(CPACK_INSTALL_PREFIX /usr)
set(CPACK_STRIP_FILES ON)
set(CPACK_PACKAGE_CONTACT "The Postern maintainers")
set(CPACK_PACKAGE_DESCRIPTION_SUMMARY "gateway between AI agents and their tools")
set(CPACK_PACKAGE_DESCRIPTION "Postern runs an agent's MCP servers and shell commands in kernel sandboxes.
Every call passes three gates: permission, time and audit.")
set(CPACK_DEBIAN_FILE_NAME DEB-DEFAULT)
set(CPACK_DEBIAN_PACKAGE_SECTION utils)
set(CPACK_DEBIAN_PACKAGE_SHLIBDEPS ON)
set(CPACK_DEBIAN_PACKAGE_RECOMMENDS ca-certificates)
set(CPACK_DEBIAN_PACKAGE_CONTROL_EXTRA ${dist}/debian/postinst ${dist}/debian/prerm)
set(CPACK_DEBIAN_PACKAGE_CONTROL_STRICT_PERMISSION ON)
include(CPack)
