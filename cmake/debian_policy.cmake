# CPack runs this on the staged files: Debian has its own place for zsh, and compresses man pages.
set(share ${CPACK_TEMPORARY_DIRECTORY}${CPACK_PACKAGING_INSTALL_PREFIX}/share)
file(RENAME ${share}/zsh/site-functions ${share}/zsh/vendor-completions)
execute_process(COMMAND gzip -9n ${share}/man/man1/ipcprof.1 COMMAND_ERROR_IS_FATAL ANY)
