/* worker: counts the lines of each job. Each job gets exactly one result. */
#include <stdio.h>

#include "device.h"

int main(void) {
	device_start("worker");
	for (;;) {
		char tx[NAME_BYTES], result[32];
		new_name(tx);
		struct reply reply = ask("", 0, "get tx=%s begin queue=jobs wait=4s max=%d", tx, REPLY_BYTES);
		if (field(&reply, "empty")) continue;

		size_t lines = 0, offset = 0;
		while (reply.ok) {
			for (size_t i = 0; i < reply.body_bytes; i++) lines += reply.body[i] == '\n';
			offset += reply.body_bytes;
			if (!field(&reply, "more")) break;
			reply = ask("", 0, "read tx=%s message_id=%.24s offset=%zu max=%d",
				tx, field(&reply, "message_id"), offset, REPLY_BYTES);
		}
		int size = snprintf(result, sizeof result, "%zu lines", lines);
		if (reply.ok) reply = ask(result, size, "put tx=%s queue=results", tx);
		if (reply.ok) reply = ask("", 0, "commit tx=%s count=2", tx); /* It removes the job and adds the result. */

		/* After a timeout the job is back on its queue, and comes round again. */
		if (!reply.ok && !field_is(&reply, "code", "TX_FINISHED")) {
			ask("", 0, "backout tx=%s", tx);
			fail("%s: %s", reply.line, reply.body);
		}
	}
}
