/* Where an image comes from. */
#pragma once

#include "core/image/image_import.h"

/* Fills in the order for the importer, and its input. Returns a problem, or NULL. */
json_t *plan_image_source(const json_t *body, struct image_order *order);
