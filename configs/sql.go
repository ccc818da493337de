package configs

// maxRoleName is PostgreSQL's limit on a name.
const maxRoleName = 63

// SQLRole is what one PostgreSQL role may do with txgate.put and txgate.get.
type SQLRole struct {
	// Put has queue names and patterns.
	Put []string `yaml:"put"`
	// Get has queue names. The first messages of each are set aside for SQL.
	Get []string `yaml:"get"`
}

func (r *SQLRole) check(c *Config, at *spot) {
	if c.Store == "" {
		at.fail("the SQL functions need the PostgreSQL store; set store, or remove sql")
	}
	if at.name == "" || len(at.name) > maxRoleName {
		at.fail("is not a PostgreSQL role; use 1 to %d bytes", maxRoleName)
	}
	for i, name := range r.Put {
		if here := at.key("put").item(i); IsPattern(name) {
			checkNamePattern(here, name)
		} else {
			c.checkLocalQueue(here, name)
		}
	}
	for i, name := range r.Get {
		if here := at.key("get").item(i); IsPattern(name) {
			here.fail("%q is a pattern; name each queue that SQL reads", name)
		} else if name == DeadQueue {
			here.fail("%q takes what is too large for SQL, so SQL cannot read it; give the queues a dead_letter of another name", name)
		} else if q := c.checkLocalQueue(here, name); q != nil && q.Commands {
			here.fail("%q is a command queue, which the gateway reads itself; name an ordinary queue", name)
		}
	}
}
