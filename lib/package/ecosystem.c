#include "lib/package/ecosystem.h"

#include <errno.h>

static const struct ecosystem_facts ecosystems[ECOSYSTEM_COUNT] = {
    [ECOSYSTEM_APT] = {"apt", "deb", debian_compare, ".+-_", "", true, "/debian", "", NULL, ""},
    [ECOSYSTEM_PYPI] = {"pypi", "pypi", pep440_compare, "._-", "._-", true, "/simple",
                        ".whl .tar.gz .zip .tar.bz2 .tgz .egg .metadata", "https://pypi.org/simple",
                        "pypi.org files.pythonhosted.org"},
    [ECOSYSTEM_NPM] = {"npm", "npm", semver_compare, "@/._-~!", "", false, "", "", NULL, ""},
    [ECOSYSTEM_CARGO] = {"cargo", "cargo", semver_compare, "_-", "_", true, "", "/download .crate",
                         "https://index.crates.io", "index.crates.io static.crates.io"},
    [ECOSYSTEM_GO] = {"go", "golang", semver_compare, "/._-~+", "", false, "", "",
                      "https://proxy.golang.org", "proxy.golang.org"},
    [ECOSYSTEM_CONDA] = {"conda", "conda", conda_compare, "._-+", "", true, "", "", NULL, ""},
    [ECOSYSTEM_MAVEN] = {"maven", "maven", maven_compare, ":._-+", "", false, "/maven2", "",
                         "https://repo.maven.apache.org/maven2",
                         "repo.maven.apache.org repo1.maven.org"},
};

const struct ecosystem_facts *ecosystem_describe(enum ecosystem ecosystem)
{
    INVARIANT(ecosystem < ECOSYSTEM_COUNT);
    return &ecosystems[ecosystem];
}

int ecosystem_find(struct slice word)
{
    for (int i = 0; i < ECOSYSTEM_COUNT; i++)
        if (slice_is_nocase(word, ecosystems[i].name) ||
            slice_is_nocase(word, ecosystems[i].purl_type))
            return i;
    return -ENOENT;
}

static bool is_one_of(char c, const char *set)
{
    return c != '\0' && strchr(set, c);
}

static struct package_name normalise(enum ecosystem ecosystem, struct slice text, const char *also)
{
    const struct ecosystem_facts *facts = ecosystem_describe(ecosystem);
    struct package_name name;
    size_t size = 0;

    for (size_t i = 0; i < text.size; i++) {
        char c = facts->ignores_case ? ascii_lower(text.data[i]) : text.data[i];
        if (text.size >= sizeof(name.text) ||
            !(ascii_is_alphanumeric(c) || is_one_of(c, facts->name_marks) || is_one_of(c, also))) {
            size = 0;
            break;
        }
        c = is_one_of(c, facts->joiners) ? '-' : c;
        if (c != '-' || size == 0 || name.text[size - 1] != '-' || ecosystem != ECOSYSTEM_PYPI)
            name.text[size++] = c;
    }
    name.text[size] = '\0';
    return name;
}

struct package_name ecosystem_normalise(enum ecosystem ecosystem, struct slice name)
{
    return normalise(ecosystem, name, "");
}

struct package_name ecosystem_normalise_glob(enum ecosystem ecosystem, struct slice glob)
{
    return normalise(ecosystem, glob, "*");
}

bool package_glob_matches(struct slice glob, struct slice name)
{
    struct slice piece = glob;

    if (!slice_cut(glob, '*', &piece, &glob))
        return slice_equal(glob, name);
    if (!slice_equal(slice_head(name, piece.size), piece))
        return false;
    for (name = slice_skip(name, piece.size); slice_cut(glob, '*', &piece, &glob);) {
        while (name.size >= piece.size && !slice_equal(slice_head(name, piece.size), piece))
            name = slice_skip(name, 1);
        if (name.size < piece.size)
            return false;
        name = slice_skip(name, piece.size);
    }
    return name.size >= glob.size && slice_equal(slice_skip(name, name.size - glob.size), glob);
}

bool package_version_is_valid(struct slice version)
{
    return version.size > 0 && version.size < PACKAGE_VERSION_MAX &&
           ascii_is_alphanumeric(version.data[0]) && slice_is_alphanumeric_or(version, ".+-_~:!");
}
