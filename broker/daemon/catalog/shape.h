/*
 * An agent's client rejects a whole list if one entry has a member of the wrong type, so one sloppy
 * server would hide every other's entries. Such members are left out. Unknown ones pass.
 */
#pragma once

#include "protocol/json/json.h"

typedef struct ListedShape ListedShape;

extern const ListedShape tool_shape, resource_shape, prompt_shape;

/* Like json_add_members(), for those that have the shape. */
void shape_add_members(Buf *out, const Json *object, const ListedShape *shape, List except);
