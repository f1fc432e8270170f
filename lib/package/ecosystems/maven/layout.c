#include "lib/package/ecosystems/maven/layout.h"

/* A snapshot's file may have a timestamp in place of "SNAPSHOT". */
static bool strip_start(struct slice artifact, struct slice version, struct slice *file)
{
    const bool is_snapshot = slice_strip_suffix(&version, "-SNAPSHOT");
    char start[2 * PACKAGE_NAME_MAX];

    if (!TEXT_FORMAT(start, "%.*s-%.*s", SLICE_ARGS(artifact), SLICE_ARGS(version)) ||
        !slice_strip_prefix(file, start))
        return false;
    if (is_snapshot && !slice_strip_prefix(file, "-SNAPSHOT"))
        for (size_t i = 0; i < 3; i++) {
            *file = slice_skip(*file, 1);
            take_digits(file);
        }
    return slice_starts_with(*file, ".") || slice_starts_with(*file, "-");
}

bool maven_find_ending(struct slice artifact, struct slice version, struct slice file,
                       struct slice *ending)
{
    *ending = file;
    if (strip_start(artifact, version, ending))
        return true;
    /* An older sbt plugin's directory is NAME_SCALA_SBT, but its files have only NAME. */
    *ending = file;

    struct slice without_sbt, name;
    return slice_cut_last(artifact, '_', &without_sbt, NULL) &&
           slice_cut_last(without_sbt, '_', &name, NULL) && strip_start(name, version, ending);
}

/* Skips the prefixes of Maven Central, Nexus, Artifactory and the usual mirrors. */
static struct slice skip_prefix(struct slice group)
{
    struct slice rest = group, segment;

    for (size_t i = 0; i < 3 && slice_next(&rest, '/', &segment); i++) {
        const bool names_repository =
            slice_is_among(segment, "repository repositories artifactory groups");
        if (names_repository)
            slice_next(&rest, '/', &segment);
        if (names_repository || slice_is_among(segment, "maven2 maven m2"))
            return rest;
        if (!slice_is_among(segment, "nexus content dl android"))
            break;
    }
    return group;
}

static struct package_name join_name(struct slice group, struct slice artifact)
{
    struct package_name name;
    const size_t room = sizeof(name.text) - MIN(artifact.size + 2, sizeof(name.text));

    TEXT_FORMAT(name.text, "%.*s:%.*s",
                SLICE_ARGS(slice_skip(group, group.size - MIN(group.size, room))),
                SLICE_ARGS(artifact));
    for (char *slash; (slash = strchr(name.text, '/'));)
        *slash = '.';
    return name;
}

static bool has_digit(struct slice text)
{
    for (size_t i = 0; i < text.size; i++)
        if (ascii_is_digit(text.data[i]))
            return true;
    return false;
}

bool maven_recognise(const struct layout_request *request, struct layout_match *match)
{
    struct slice path = request->path, ending, type = {0};
    const struct slice file = layout_take_last(&path), version = layout_take_last(&path),
                       artifact = layout_take_last(&path), group = skip_prefix(path);

    slice_cut_last(file, '.', NULL, &type);
    if (!slice_is_among(type, "jar aar war ear klib") || group.size == 0 ||
        !maven_find_ending(artifact, version, file, &ending))
        return false;
    /* As in gradle/wrapper/gradle-wrapper.jar, which most of Gradle's projects have. */
    match->is_doubtful = !has_digit(version) && !slice_ends_with(version, "-SNAPSHOT");
    if (!layout_found(match, slice_of(join_name(group, artifact).text), version, "%.*s",
                      SLICE_ARGS(slice_skip(request->path, path.size - group.size))))
        return false;
    layout_add_longest_name(match, slice_of(join_name(path, artifact).text));
    return true;
}
