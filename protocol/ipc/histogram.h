/* The buckets in which auditd counts times, and `postern metrics` prints them. */
#pragma once

/* Upper bounds. One more bucket has the rest. */
#define BUCKET_BOUNDS_MS 1, 5, 10, 25, 100, 250, 1000, 2500, 10000, 30000, 60000, 120000, 600000
#define BUCKETS (sizeof((int[]){BUCKET_BOUNDS_MS}) / sizeof(int) + 1)
