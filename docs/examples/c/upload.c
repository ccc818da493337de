/* upload NAME FILE: run it again with the same NAME, and it resumes. */
#include <stdio.h>
#include <stdlib.h>

#include "device.h"

enum { PART_BYTES = 128 };

int main(int argc, char **argv) {
	if (argc != 3) fail("usage: upload NAME FILE");
	FILE *file = fopen(argv[2], "rb");
	if (!file || fseek(file, 0, SEEK_END) != 0) fail("cannot read %s", argv[2]);
	long last = (ftell(file) - 1) / PART_BYTES + 1;
	device_start("camera");

	/* The last part goes first. From then on each reply lists all that is
	 * missing, so the device has no progress to remember. */
	for (long part = last;;) {
		char body[PART_BYTES];
		fseek(file, (part - 1) * PART_BYTES, SEEK_SET);
		size_t size = fread(body, 1, sizeof body, file);
		if (ferror(file)) fail("cannot read %s", argv[2]);
		struct reply reply = ask(body, size, "fragment msg=%s part=%ld%s%s",
			argv[1], part, part == 1 ? " queue=uploads" : "", part == last ? " last" : "");
		if (!reply.ok && !field_is(&reply, "code", "FRAGMENT_MISSING")) fail("%s: %s", reply.line, reply.body);
		if (field_is(&reply, "state", "committed")) break;
		const char *missing = field(&reply, "missing");
		part = missing ? atol(missing) : last;
	}
	puts("uploaded");
}
