/* sale ITEM: the order and the change of stock both happen, or neither. */
#include <stdio.h>
#include <string.h>

#include "device.h"

int main(int argc, char **argv) {
	char tx[NAME_BYTES], change[PACKET_BYTES];
	if (argc != 2) fail("usage: sale ITEM");
	device_start("till");
	new_name(tx);
	snprintf(change, sizeof change, "-1 %s", argv[1]);

	struct reply reply = ask(argv[1], strlen(argv[1]), "put tx=%s begin queue=orders", tx);
	if (reply.ok) reply = ask(change, strlen(change), "put tx=%s queue=stock", tx);
	if (reply.ok) reply = ask("", 0, "commit tx=%s count=2", tx);
	if (!reply.ok) {
		struct reply end = ask("", 0, "backout tx=%s", tx);
		fail("%s: %s: %s", field_is(&end, "state", "backed_out") ? "not sold" : "the sale is in doubt", reply.line, reply.body);
	}
	puts("sold");
}
