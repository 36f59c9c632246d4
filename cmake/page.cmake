# The HTML report: its data, and its sources in src/page, joined into one file and compiled in.
tensorpath_add_folders(tensorpath src/report/scene src/report/page)

file(GLOB page_sources CONFIGURE_DEPENDS src/page/*.html src/page/*.css src/page/*.js)
set(page ${PROJECT_BINARY_DIR}/page.html)
add_custom_command(OUTPUT ${page} DEPENDS ${page_sources} src/page/join.cmake VERBATIM
  COMMAND ${CMAKE_COMMAND} -DOUTPUT=${page} -P ${PROJECT_SOURCE_DIR}/src/page/join.cmake)
file(RELATIVE_PATH page ${PROJECT_SOURCE_DIR} ${page})
tensorpath_embed(tensorpath page_html ${page})
