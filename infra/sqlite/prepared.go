package sqlite

import (
	"context"
	"database/sql/driver"
	"errors"
)

// preparing makes connections that parse each statement once, which is most of what a small
// query costs. In return a statement's text must be constant, and within a transaction its
// rows must be closed before it runs again.
type preparing struct{ driver.Connector }

func (p preparing) Connect(ctx context.Context) (driver.Conn, error) {
	conn, err := p.Connector.Connect(ctx)
	if err != nil {
		return nil, err
	}
	return &prepared{Conn: conn, statements: map[string]statement{}}, nil
}

type prepared struct {
	driver.Conn
	statements map[string]statement
}

type statement interface {
	driver.Stmt
	driver.StmtExecContext
	driver.StmtQueryContext
}

func (p *prepared) statement(query string) (statement, error) {
	if s, ok := p.statements[query]; ok {
		return s, nil
	}
	s, err := p.Prepare(query)
	if err != nil {
		return nil, err
	}
	p.statements[query] = s.(statement)
	return s.(statement), nil
}

func (p *prepared) ExecContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Result, error) {
	s, err := p.statement(query)
	if err != nil {
		return nil, err
	}
	return s.ExecContext(ctx, args)
}

func (p *prepared) QueryContext(ctx context.Context, query string, args []driver.NamedValue) (driver.Rows, error) {
	s, err := p.statement(query)
	if err != nil {
		return nil, err
	}
	return s.QueryContext(ctx, args)
}

func (p *prepared) Close() (err error) {
	for _, s := range p.statements {
		err = errors.Join(err, s.Close())
	}
	return errors.Join(err, p.Conn.Close())
}
