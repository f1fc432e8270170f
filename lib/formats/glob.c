#include "lib/formats/glob.h"

bool glob_matches(struct slice glob, struct slice text)
{
    struct slice piece = glob;

    if (!slice_cut(glob, '*', &piece, &glob))
        return slice_equal(glob, text);
    if (!slice_equal(slice_head(text, piece.size), piece))
        return false;
    for (text = slice_skip(text, piece.size); slice_cut(glob, '*', &piece, &glob);) {
        while (text.size >= piece.size && !slice_equal(slice_head(text, piece.size), piece))
            text = slice_skip(text, 1);
        if (text.size < piece.size)
            return false;
        text = slice_skip(text, piece.size);
    }
    return text.size >= glob.size && slice_equal(slice_skip(text, text.size - glob.size), glob);
}
