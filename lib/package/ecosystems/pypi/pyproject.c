/* The build backend that a pyproject.toml names. Installers fetch it, but do not lock it. */
#include "lib/formats/toml.h"
#include "lib/package/ecosystems/pypi/lockfiles.h"

/* What the common backends need in turn, which no file of the project names. */
static const struct {
    const char *name, *dependencies;
} backends[] = {
    {"hatchling", "editables packaging pathspec pluggy tomli trove-classifiers"},
    {"hatch-vcs", "hatchling setuptools-scm"},
    {"maturin", "tomli"},
    {"meson-python", "meson ninja packaging patchelf pyproject-metadata tomli"},
    {"pdm-backend", "editables"},
    {"scikit-build-core", "cmake exceptiongroup ninja packaging pathspec tomli"},
    {"setuptools", "wheel"},
    {"setuptools-scm", "packaging setuptools tomli typing-extensions vcs-versioning"},
    {"wheel", "packaging"},
};

static int add_dependencies(struct lockfile_reader *reader, struct slice tool)
{
    const struct package_name name = ecosystem_normalise(ECOSYSTEM_PYPI, tool);

    for (size_t i = 0; i < ARRAY_SIZE(backends); i++) {
        if (strcmp(backends[i].name, name.text) != 0)
            continue;
        for (struct slice rest = slice_of(backends[i].dependencies), each;
             slice_next_word(&rest, &each);)
            if (lockfile_add_tool(reader, each, SLICE("")) < 0 ||
                add_dependencies(reader, each) < 0)
                return -EINVAL;
    }
    return 0;
}

int pypi_read_pyproject(struct lockfile_reader *reader, struct slice text)
{
    CLEANUP(json_release) json_t *root = NULL;
    const json_t *line;
    size_t i;

    if (toml_parse(text, reader->path, &root, reader->error) < 0)
        return -EINVAL;

    const json_t *build_system = json_object_get(root, "build-system");
    reader->line = toml_line(build_system);
    json_array_foreach(json_object_get(build_system, "requires"), i, line) {
        const struct python_requirement tool = pypi_parse_requirement(json_slice(line));
        const int status = tool.url.size > 0 ? lockfile_add_url(reader, tool.name, tool.url)
                                             : lockfile_add_tool(reader, tool.name, tool.versions);
        if (status < 0 || add_dependencies(reader, tool.name) < 0)
            return -EINVAL;
    }
    return 0;
}
