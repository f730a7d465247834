package postgres

import (
	"cmp"
	"errors"
	"fmt"
	"net"
	"strconv"
	"time"

	"github.com/jackc/pgx/v5/pgconn"
	"github.com/jackc/pgx/v5/pgproto3"
)

// A conn speaks the wire protocol on a connection that pgx has opened. pgx itself
// closes a connection whose statement is given up, and every lock would go with
// it. Here nothing ends a connection but its owner.
//
// Statements are queued by send and leave together, as one transaction, on
// exchange. Arguments and results are text.
type conn struct {
	pg     *pgconn.PgConn // kept to send cancel requests
	socket net.Conn
	wire   *pgproto3.Frontend
	server
	notified func(payload string)

	timeout  time.Duration     // idle_session_timeout, as of the statements queued so far
	prepared map[string]string // statement names, by SQL
	parsing  []string          // SQL that was sent to be prepared, and not yet confirmed
	names    int
	replies  int   // ReadyForQuery messages to come
	broken   error // why the connection can't be used again
}

func (c *conn) send(sql string, args ...string) {
	name, ok := c.prepared[sql]
	if !ok {
		c.names++
		name = "lock_" + strconv.Itoa(c.names)
		c.wire.SendParse(&pgproto3.Parse{Name: name, Query: sql})
		c.prepared[sql], c.parsing = name, append(c.parsing, sql)
	}
	values := make([][]byte, len(args))
	for i, arg := range args {
		values[i] = []byte(arg)
	}
	c.wire.SendBind(&pgproto3.Bind{PreparedStatement: name, Parameters: values})
	c.wire.SendExecute(&pgproto3.Execute{})
}

// sendTimeout has the server end the connection once it has been idle for timeout.
// It reports whether that takes a statement, which returns no row.
func (c *conn) sendTimeout(timeout time.Duration) bool {
	timeout = (timeout + time.Millisecond - 1).Truncate(time.Millisecond)
	if timeout == c.timeout {
		return false
	}
	c.timeout = timeout
	c.send(`select where set_config('idle_session_timeout', $1, false) || set_config('application_name', $2, false) = ''`,
		decimal(timeout.Milliseconds()), sessionName(timeout))
	return true
}

// commit ends the transaction of the statements queued so far.
func (c *conn) commit() {
	c.wire.SendSync(&pgproto3.Sync{})
	c.replies++
}

// sendScript queues statements that have no arguments, as a transaction of their
// own. It leaves no prepared statement in the server.
func (c *conn) sendScript(sql string) {
	c.wire.SendQuery(&pgproto3.Query{String: sql})
	c.replies++
}

func (c *conn) script(sql string) ([][]string, error) {
	c.sendScript(sql)
	return c.results()
}

// call runs a built-in function of one argument, without the cost of a statement.
func (c *conn) call(oid uint32, arg string) ([][]string, error) {
	c.wire.Send(&pgproto3.FunctionCall{Function: oid, Arguments: [][]byte{[]byte(arg)}})
	c.replies++
	return c.results()
}

// exchange sends what is queued, and returns the rows of all its statements.
func (c *conn) exchange() ([][]string, error) {
	c.commit()
	return c.results()
}

func (c *conn) results() (rows [][]string, err error) {
	if err := c.wire.Flush(); err != nil {
		return nil, c.fail(err)
	}
	for c.replies > 0 {
		msg, readErr := c.receive()
		if readErr != nil {
			return nil, c.fail(readErr)
		}
		switch msg := msg.(type) {
		case *pgproto3.ParseComplete:
			c.parsing = c.parsing[min(1, len(c.parsing)):]
		case *pgproto3.DataRow:
			row := make([]string, len(msg.Values))
			for i, value := range msg.Values {
				row[i] = string(value)
			}
			rows = append(rows, row)
		case *pgproto3.FunctionCallResponse:
			rows = append(rows, []string{string(msg.Result)})
		case *pgproto3.ErrorResponse:
			err = cmp.Or[error](err, pgconn.ErrorResponseToPgError(msg))
			if c.replies > 1 { // what followed it relied on it
				return nil, c.fail(err)
			}
		case *pgproto3.ReadyForQuery:
			c.replies--
		}
	}
	for _, sql := range c.parsing {
		delete(c.prepared, sql)
	}
	c.parsing = nil
	if err != nil {
		c.timeout = 0 // it may have been rolled back
	}
	return rows, err
}

// receive returns the next message. The server's last words are an error.
func (c *conn) receive() (pgproto3.BackendMessage, error) {
	msg, err := c.wire.Receive()
	switch msg := msg.(type) {
	case *pgproto3.NotificationResponse:
		if msg.Channel == channel && c.notified != nil {
			c.notified(msg.Payload)
		}
	case *pgproto3.ErrorResponse:
		if cmp.Or(msg.SeverityUnlocalized, msg.Severity) != "ERROR" {
			return nil, pgconn.ErrorResponseToPgError(msg)
		}
	}
	return msg, err
}

func (c *conn) fail(err error) error {
	c.broken = fmt.Errorf("the connection to Postgres was lost: %w", err)
	return c.broken
}

// hangUp ends a connection that is in working order.
func (c *conn) hangUp() {
	c.wire.Send(&pgproto3.Terminate{})
	_ = c.wire.Flush() // closing says the same, less politely
	c.socket.Close()
}

// The SQLSTATE codes that are acted on.
const (
	badAuthorization   = "28000"
	badPassword        = "28P01"
	noSuchDatabase     = "3D000"
	noPrivilege        = "42501"
	noSuchTable        = "42P01"
	tooManyConnections = "53300"
)

func sqlState(err error) string {
	if e, ok := errors.AsType[*pgconn.PgError](err); ok {
		return e.Code
	}
	return ""
}
