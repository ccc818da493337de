package admin

// none is the input of a route without parameters.
type none struct{}

func (d *Door) routes() []route {
	command := newRoute("POST /api/commands/{client}", "command", "Run a command of the device protocol, in text or JSON", d.command)
	inPath := newRoute("POST /api/commands/{client}/{levels...}", "commandInPath", "Run a command that is spelled in the path, with the request's body as its own", d.commandInPath)
	command.need, inPath.need = needUser, needUser
	trace := newRoute("GET /api/trace", "trace", "Follow commands and replies, without passwords, as server-sent events that each hold a TraceEvent", d.trace)
	trace.mediaType = eventStream
	document := newRoute("GET /api/openapi.json", "openAPI", "Get this document", d.openAPI)
	document.mediaType = jsonType

	return []route{
		command, inPath,
		jsonRoute("GET /api/status", "getStatus", "Get the gateway's health, totals and concerns", d.status),
		jsonRoute("GET /api/history", "getHistory", "Get the last five minutes of depth and totals", d.recentHistory),

		jsonRoute("GET /api/queues", "listQueues", "List queues", d.listQueues),
		jsonRoute("GET /api/queues/{name}", "getQueue", "Get a queue's figures", d.showQueue),
		jsonRoute("DELETE /api/queues/{name}", "removeQueue", "Forget an empty queue and its totals", d.removeQueue),
		jsonRoute("GET /api/queues/{name}/messages", "browse", "Browse a queue, changing nothing", d.browse),
		jsonRoute("GET /api/queues/{name}/reasons", "listReasons", "Count a queue's dead letters by origin and reason", d.reasons),
		jsonRoute("POST /api/queues/{name}/purge", "purge", "Delete messages that are not out with a consumer", d.purge),
		jsonRoute("POST /api/queues/{name}/redrive", "redrive", "Send dead letters back to their origins", d.redrive),

		jsonRoute("GET /api/transactions", "listTransactions", "List unfinished transactions, oldest first", d.listTransactions),
		jsonRoute("GET /api/transactions/{id}", "getTransaction", "Get a transaction and its operations", d.showTransaction),
		jsonRoute("POST /api/transactions/{id}/backout", "backOut", "Back a transaction out", d.backOut),
		jsonRoute("POST /api/transactions/{id}/commit", "commit", "Commit a prepared transaction in place of its coordinator", d.commit),

		jsonRoute("GET /api/clients", "listClients", "List MQTT sessions", d.listClients),
		jsonRoute("POST /api/clients/disconnect", "disconnectClient", "Close a client's connection, keeping its session", d.disconnectClient),
		jsonRoute("POST /api/clients/remove", "removeClient", "End a client's session, whose backlog becomes dead letters", d.removeClient),
		jsonRoute("GET /api/remotes", "listRemotes", "List remotes with their backlogs, and the bridge", d.listRemotes),
		jsonRoute("GET /api/refusals", "listRefusals", "List what this gateway has lately refused, latest first", d.listRefusals),
		trace, document,
	}
}
