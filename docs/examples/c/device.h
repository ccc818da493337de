/* The protocol's two habits, on libmosquitto, with no packet over 256 bytes. */
#ifndef DEVICE_H
#define DEVICE_H

#include <stdbool.h>
#include <stddef.h>

enum {
	PACKET_BYTES = 256,
	NAME_BYTES = 17,
	/* What a packet leaves for a reply, beside a client name of 24 bytes. */
	REPLY_BYTES = 200,
};

struct reply {
	bool ok;
	char line[PACKET_BYTES];
	char body[PACKET_BYTES]; /* a zero follows it */
	size_t body_bytes;
};

/* Connects to $TXGATE_URL as this client, or exits. */
void device_start(const char *client);

/* Makes a name that has never been used, not even before a reboot. */
void new_name(char name[NAME_BYTES]);

/* Gives the command an id, and sends the same bytes until its reply comes. */
struct reply ask(const void *body, size_t body_bytes, const char *format, ...)
	__attribute__((format(printf, 3, 4)));

/* Returns where a field's value starts, or NULL. A space or a zero ends it. */
const char *field(const struct reply *reply, const char *key);

bool field_is(const struct reply *reply, const char *key, const char *value);

/* Prints a line to standard error, and exits. */
_Noreturn void fail(const char *format, ...) __attribute__((format(printf, 1, 2)));

#endif
